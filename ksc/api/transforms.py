"""The transforms of functions. Each gives a Function again, so they compose."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from ksc.api.function import Function, Invocation, conversion, invocation, transformed
from ksc.api.guard import guarded
from ksc.calling.overloads import Overload, shaped_like
from ksc.lang.errors import ArgumentError
from ksc.lang.types import FLOAT
from ksc.transforms.recipes import ForwardPass, Grad, Hvp, Jacobian, Jvp, ReversePass, Vmap, Wrt

# A position or a name, or a tuple of them, which gives a tuple of derivatives.
Which: TypeAlias = int | str | tuple[int | str, ...] | list[int | str]


@guarded
def grad(function: Function, wrt: Which = 0) -> Function:
    """The gradient of a function that returns a Float. It has the structure of its argument."""
    return transformed(function, "grad", repr(wrt), lambda f: Grad(_scalar_wrt(f, wrt), False))


@guarded
def value_and_grad(function: Function, wrt: Which = 0) -> Function:
    """Like `grad`, but the result is the pair of the function's value and its gradient."""
    name = "value_and_grad"
    return transformed(function, name, repr(wrt), lambda f: Grad(_scalar_wrt(f, wrt), True))


@guarded
def jacobian(function: Function, wrt: Which = 0) -> Function:
    """The derivative of each Float of the result. The result's axes, then the argument's."""
    return transformed(function, "jacobian", repr(wrt), lambda f: Jacobian(_wrt(f, wrt)))


@guarded
def hessian(function: Function, wrt: Which = 0) -> Function:
    """The Jacobian of the gradient."""
    return jacobian(grad(function, wrt), wrt)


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
) -> tuple[Any, Any]:
    """The function's value, and its derivative along the tangents: one for each parameter."""
    if len(primals) != len(tangents):
        raise ArgumentError(f"jvp: there are {len(primals)} primals but {len(tangents)} tangents")

    def transform(overload: Overload) -> Jvp:
        overload.bind(primals, {})
        return Jvp(tuple(range(len(primals))))

    value, tangent = transformed(function, "jvp", len(primals), transform)(*primals, *tangents)
    return value, tangent


@guarded
def vjp(function: Function, *primals: object) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """The function's value, and its pullback.

    The pullback takes a cotangent shaped like the value, and gives a tuple with an entry for each
    parameter. It may be called again, and does not change if the arguments or the value do.
    """
    return forward_pass(function, primals, borrow=False)


def forward_pass(
    function: Function, primals: tuple[object, ...], *, borrow: bool
) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`vjp`. With `borrow`, the arguments are not copied, so they must not change."""
    program, wrt = function._program, tuple(range(len(primals)))
    passes = transformed(function, "vjp", wrt, lambda _: ForwardPass(wrt))
    forward = invocation(passes, primals, {}, borrow=borrow)
    overload = function._overloads[passes._overloads.index(forward.overload)]
    outcome = forward.run()
    value, _ = forward.value(outcome)
    *results, tape = outcome.leaves
    outlines = [forward.outline(position) for position in wrt]
    reverse = overload.applied(ReversePass(wrt, forward.types))

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        param = reverse.signature.params[0]
        converting = conversion(program, copy=False)
        given = converting.argument(cotangent, param.name, param.type, tangent=True)
        leaves = [*shaped_like(given, param, results, "the function's value"), tape]
        call = Invocation(program, reverse, (), leaves)
        return tuple(call.value(call.run(), outlines.__getitem__))

    return value, pullback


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
        raise ArgumentError(f"a gradient needs a Float result, not {result}: try jacobian or vjp")
    return _wrt(overload, wrt)
