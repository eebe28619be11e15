"""A derivative in some parameters only, as a function that can be printed with the program.

`[rev f]` and `[fwd f]` are rules for the whole argument, so this one has a plain name.
"""

from __future__ import annotations

from collections.abc import Sequence

from ksc.ad.derivatives import Derivatives
from ksc.lang.ir import Atom, Function, Origin, Param
from ksc.lang.names import BaseFunId, Derivation, DerivedFun
from ksc.lang.types import has_derivative, leaves, packed, tangent
from ksc.opt.simplify import Simplifier
from ksc.transforms.recipes import Jvp, Pullback
from ksc.transforms.staging import stage


def partial_derivative(
    derivatives: Derivatives, mode: Derivation, function: Function, wrt: tuple[int, ...]
) -> Function:
    """f_fwd_x (x y d_x) -> d_result,  or  f_rev_x (x y d_result) -> d_x"""
    chosen = [function.params[position] for position in wrt]
    directions = [Param(f"d_{param.name}", tangent(param.type)) for param in chosen]
    arity, is_forward = len(function.arg_leaves), mode is Derivation.FWD
    if is_forward:
        seeds, result = directions, tangent(function.result)
    else:
        seeds = [Param("d_result", tangent(function.result))]
        result = packed([direction.type for direction in directions])
    staged = stage(function, [Jvp(wrt) if is_forward else Pullback(wrt)], derivatives)

    def code(b: Simplifier, args: Sequence[Atom]) -> Sequence[Atom]:
        if is_forward:
            return staged.code(b, args)[len(function.result_leaves) :]
        return staged.code(b, [*args[:arity], *(x for x in args[arity:] if has_derivative(x.type))])

    params, own = (*function.params, *seeds), function.name
    argument = packed([param.type for param in params])
    words = [own.base.name, *(d.value for d in reversed(own.derivations)), mode.value]
    name = DerivedFun((), BaseFunId("_".join(words + [param.name for param in chosen]), argument))
    names = [param.name for param in params for _ in leaves(param.type)]
    body = derivatives.trace(leaves(argument), code, names)
    return Function(name, params, result, Origin.USER, function.span, lambda: body)
