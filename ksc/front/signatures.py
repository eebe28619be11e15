"""The signatures of derived functions, and the limits on types."""

from __future__ import annotations

from functools import lru_cache

from ksc.lang.errors import CompileError, Span
from ksc.lang.ir import Function, Param
from ksc.lang.limits import MAX_LEAVES, MAX_TYPE_NESTING
from ksc.lang.names import Derivation
from ksc.lang.types import LinearMap, Tensor, Tuple, Type, shape_type, tangent


def derived_signature(
    derivation: Derivation, function: Function, bog: Type
) -> tuple[tuple[Param, ...], Type]:
    """The parameters and result of `[derivation function]`."""
    argument, result = function.arg_type, function.result
    name = function.params[0].name if len(function.params) == 1 else "x"
    point, cotangent = Param(name, argument), Param("d_result", tangent(result))
    match derivation:
        case Derivation.FWD:
            return (point, Param(f"d_{name}", tangent(argument))), tangent(result)
        case Derivation.REV | Derivation.SUFREV:
            return (point, cotangent), tangent(argument)
        case Derivation.SUFFWDPASS:
            return function.params, Tuple((result, bog))
        case Derivation.SUFREVPASS:
            return (cotangent, Param("bog", bog)), tangent(argument)
        case Derivation.SHAPE:
            return function.params, shape_type(result)
        case Derivation.CL:
            return function.params, result
        case Derivation.D:
            return function.params, LinearMap(argument, result)


@lru_cache(maxsize=4096)
def _measure(t: Type) -> tuple[int, int]:
    """How deeply a type nests, and how many leaves it has."""
    match t:
        case Tuple(members) if members:
            depths, counts = zip(*map(_measure, members), strict=True)
            return 1 + max(depths), sum(counts)
        case Tensor(_, element):
            depth, count = _measure(element)
            return 1 + depth, count
    return 0, 1


def check_size(t: Type, span: Span | None) -> None:
    """A chain of `let`s can double a type at each step, so written types are not the only risk."""
    depth, count = _measure(t)
    if depth > MAX_TYPE_NESTING:
        raise CompileError(f"types may nest at most {MAX_TYPE_NESTING} deep", span)
    if count > MAX_LEAVES:
        raise CompileError(f"a value may have at most {MAX_LEAVES:,} scalars and tensors", span)
