"""The transforms of functions. Each gives a Function again, so they compose."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from ksc.api.function import Function, Invocation, conversion, invocation, transformed
from ksc.api.guard import guarded
from ksc.calling.overloads import Overload, shaped_like
from ksc.lang.errors import ArgumentError
from ksc.lang.types import FLOAT, Tuple, leaves
from ksc.transforms.recipes import (
    First,
    ForwardPass,
    Grad,
    Hvp,
    Jacobian,
    Jvp,
    ReversePass,
    Vmap,
    WithAux,
    Wrt,
)

# A position or a name, or a tuple of them, which gives a tuple of derivatives.
Which: TypeAlias = int | str | tuple[int | str, ...] | list[int | str]
Derivative: TypeAlias = Grad | Jacobian | Jvp | ForwardPass


@guarded
def grad(function: Function, wrt: Which = 0, *, has_aux: bool = False) -> Function:
    """The gradient of a function that returns a Float. It has the structure of its argument.

    With `has_aux`, the function returns (value, aux), and this one (gradient, aux).
    """
    return _derived(function, "grad", wrt, lambda f: Grad(_scalar_wrt(f, wrt), False), has_aux)


@guarded
def value_and_grad(function: Function, wrt: Which = 0, *, has_aux: bool = False) -> Function:
    """Like `grad`, but the result is (value, gradient), or ((value, aux), gradient)."""
    name = "value_and_grad"
    return _derived(function, name, wrt, lambda f: Grad(_scalar_wrt(f, wrt), True), has_aux)


@guarded
def jacobian(
    function: Function, wrt: Which = 0, *, has_aux: bool = False, blocks: bool = False
) -> Function:
    """The derivative of each Float of the result. The result's axes, then the argument's.

    With `blocks`, there is an array for each tensor of the result and each of the arguments, in
    tuples that nest as the result's do, and then as the gradient's do.
    """
    key = wrt, blocks
    return _derived(function, "jacobian", key, lambda f: Jacobian(_wrt(f, wrt), blocks), has_aux)


@guarded
def hessian(
    function: Function, wrt: Which = 0, *, has_aux: bool = False, blocks: bool = False
) -> Function:
    """The Jacobian of the gradient."""
    return jacobian(grad(function, wrt, has_aux=has_aux), wrt, has_aux=has_aux, blocks=blocks)


@guarded
def hvp(function: Function, wrt: Which = 0) -> Function:
    """The Hessian times a direction, which follows its parameter: `hvp(f)(w, v, x)`."""
    return transformed(function, "hvp", repr(wrt), lambda f: Hvp(_scalar_wrt(f, wrt)))


@guarded
def vmap(
    function: Function, in_axes: int | tuple[int | None, ...] | list[int | None] = 0
) -> Function:
    """The function over a new first axis. `in_axes` has 0 for each mapped parameter, else None."""

    def transform(overload: Overload) -> Vmap:
        count = len(overload.signature.params)
        axes = [in_axes] * count if isinstance(in_axes, int) else list(in_axes)
        if len(axes) != count:
            raise ArgumentError(f"in_axes must have one entry for each parameter, so {count}")
        if any(axes):
            raise ArgumentError("only axis 0 can be mapped: move another there with np.moveaxis")
        if 0 not in axes:
            raise ArgumentError("at least one parameter must be mapped")
        return Vmap(tuple(axis == 0 for axis in axes))

    return transformed(function, "vmap", repr(in_axes), transform)


@guarded
def jvp(
    function: Function,
    primals: tuple[object, ...] | list[object],
    tangents: tuple[object, ...] | list[object],
    wrt: Which | None = None,
    *,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """The function's value, its derivative along the tangents, and any aux.

    There is a tangent for each parameter in `wrt`, which is by default all. None is zero.
    """
    if wrt is None and len(primals) != len(tangents):
        raise ArgumentError(f"jvp: there are {len(primals)} primals but {len(tangents)} tangents")
    moving = [k for k, tangent in enumerate(tangents) if tangent is not None]

    def derivative(overload: Overload) -> Jvp:
        overload.bind(primals, {})
        positions = range(len(primals)) if wrt is None else _wrt(overload, wrt).positions
        if len(positions) != len(tangents):
            raise ArgumentError(
                f"tangents must have one entry for each parameter in wrt, so {len(positions)}"
            )
        return Jvp(tuple(positions[k] for k in moving))

    derived = _derived(
        function, "jvp", (len(primals), len(tangents), wrt, moving), derivative, has_aux
    )
    found = derived(*primals, *(tangents[k] for k in moving))
    return (*found[0], found[1]) if has_aux else tuple(found)


@guarded
def vjp(function: Function, *primals: object, has_aux: bool = False) -> tuple[Any, ...]:
    """The function's value, its pullback, and any aux.

    The pullback takes a cotangent shaped like the value, in which None is zero, and gives a tuple
    with an entry for each parameter. It may be called again, and does not change if the arguments
    or the value do.
    """
    wrt = tuple(range(len(primals)))
    passes = _derived(function, "vjp", wrt, lambda _: ForwardPass(wrt), has_aux)
    forward = invocation(passes, primals, {})
    recipe = forward.overload.recipe
    overload = next(f for f in function._overloads if f.recipe.function == recipe.function)
    overload = overload.applied(First()) if has_aux else overload
    outcome = forward.run()
    found = forward.value(outcome)
    *results, tape = outcome.leaves[: len(leaves(overload.signature.result)) + 1]
    outlines = [forward.outline(position) for position in wrt]
    reverse = overload.applied(ReversePass(wrt, forward.types))

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        program, param = function._program, reverse.signature.params[0]
        converting = conversion(program, copy=False)
        given = converting.argument(cotangent, param.name, param.type, tangent=True)
        whole = shaped_like(given, param, results, "the function's value")
        call = Invocation(program, reverse, (), [*whole, tape])
        return tuple(call.value(call.run(), outlines.__getitem__))

    return (found[0][0], pullback, found[1]) if has_aux else (found[0], pullback)


def _derived(
    function: Function,
    name: str,
    key: object,
    derivative: Callable[[Overload], Derivative],
    has_aux: bool,
) -> Function:
    def with_aux(overload: Overload) -> WithAux:
        result = overload.signature.result
        if not (isinstance(result, Tuple) and len(result.members) == 2):
            raise ArgumentError(f"has_aux needs a result (Tuple VALUE AUX), not {result}")
        return WithAux(derivative(overload.applied(First())))

    return transformed(function, name, (repr(key), has_aux), with_aux if has_aux else derivative)


def _wrt(overload: Overload, wrt: Which) -> Wrt:
    count = len(overload.signature.params)
    positions: list[int] = []
    for which in wrt if isinstance(wrt, tuple | list) else [wrt]:
        position = overload.position(which) if isinstance(which, str) else which
        if not -count <= position < count:
            raise ArgumentError(f"wrt is {position}, but the number of parameters is {count}")
        if position % count in positions:
            raise ArgumentError(f"wrt has parameter {which!r} twice")
        positions.append(position % count)
    if not positions:
        raise ArgumentError("wrt names no parameter")
    return Wrt(tuple(positions), as_tuple=isinstance(wrt, tuple | list))


def _scalar_wrt(overload: Overload, wrt: Which) -> Wrt:
    result = overload.signature.result
    if result is not FLOAT:
        is_pair = isinstance(result, Tuple) and result.members[:-1] == (FLOAT,)
        mend = "has_aux, jacobian or vjp" if is_pair else "jacobian or vjp"
        raise ArgumentError(f"a gradient needs a Float result, not {result}: try {mend}")
    return _wrt(overload, wrt)
