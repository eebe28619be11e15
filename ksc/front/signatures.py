"""What must hold of types and associates: derived signatures, built-in classes, and limits."""

from __future__ import annotations

import re
from functools import lru_cache

from ksc.front.syntax import Assoc, Name
from ksc.lang.errors import CompileError, Span
from ksc.lang.ir import Function, Param
from ksc.lang.limits import MAX_LEAVES, MAX_TYPE_NESTING
from ksc.lang.names import Derivation
from ksc.lang.types import Lam, LinearMap, Tensor, Tuple, Type, shape_type, tangent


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


def check_associate(assoc: Assoc, subject: Function) -> None:
    """The classes that the compiler itself reads each hold one sort of thing."""
    kind, value = assoc.kind, assoc.value
    if kind in ("cpp", "simd"):
        fields = ["site", "ctx", *map(str, range(len(subject.arg_leaves)))]
        unfilled = re.sub(
            r"{{|}}|{(\w+)}", lambda m: "" if m[1] in (None, *fields) else "{", str(value)
        )
        fits = isinstance(value, str) and not {"{", "}"} & set(unfilled)
        wanted = "a C++ expression, with {0}, {1}... for the operands and {{ }} for braces"
    elif kind == "python":
        fits, wanted = isinstance(value, str), 'a string, "MODULE:FUNCTION"'
    elif kind == "effect":
        fits, wanted = value in ("check", "output"), '"check" or "output"'
    elif kind in ("cost", "partial"):
        fits, wanted = isinstance(value, int) and value >= 0, "a natural number"
    else:
        is_rule = any(kind == derivation.value for derivation in Derivation)
        fits, wanted = isinstance(value, Name) or not is_rule, "a function"
    if not fits:
        raise CompileError(f"an associate in the class `{kind}` must be {wanted}", assoc.span)


@lru_cache(maxsize=4096)
def is_data(t: Type) -> bool:
    """Whether values of this type exist at run time, as functions and linear maps do not."""
    match t:
        case Tuple(members):
            return all(map(is_data, members))
        case Tensor(_, element):
            return is_data(element)
    return not isinstance(t, Lam | LinearMap)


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
