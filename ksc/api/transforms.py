"""The transforms of functions. Each gives a Function again, so they compose."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from ksc.api.function import Function, Invocation, conversion, invocation, transformed
from ksc.api.guard import guarded
from ksc.api.python import PythonFunction, as_function
from ksc.calling.overloads import Overload, shaped_like
from ksc.lang.errors import ArgumentError, ExecutionError
from ksc.lang.types import FLOAT, Tuple, leaves
from ksc.python.hooks import staged_as
from ksc.transforms.recipes import (
    First,
    ForwardPass,
    Grad,
    Hvp,
    Jacobian,
    Jvp,
    ReversePass,
    SparseJacobian,
    Vmap,
    WithAux,
    Wrt,
)

# A position or a name, or a tuple of them, which gives a tuple of derivatives.
Which: TypeAlias = int | str | tuple[int | str, ...] | list[int | str]
Differentiable: TypeAlias = Callable[..., Any]  # a Function, or one that is written in Python
Derivative: TypeAlias = Grad | Jacobian | SparseJacobian | Jvp | ForwardPass


@staged_as("grad")
@guarded
def grad(function: Differentiable, wrt: Which = 0, *, has_aux: bool = False) -> Function:
    """The gradient of a function that returns a Float. It has the structure of its argument.

    With `has_aux`, the function returns (value, aux), and this one (gradient, aux).
    """
    if isinstance(function := as_function(function), PythonFunction):
        return function.then("grad", wrt=wrt, has_aux=has_aux)
    return _derived(function, "grad", wrt, lambda f: Grad(_scalar_wrt(f, wrt), False), has_aux)


@staged_as("value_and_grad")
@guarded
def value_and_grad(function: Differentiable, wrt: Which = 0, *, has_aux: bool = False) -> Function:
    """Like `grad`, but the result is (value, gradient), or ((value, aux), gradient)."""
    if isinstance(function := as_function(function), PythonFunction):
        return function.then("value_and_grad", wrt=wrt, has_aux=has_aux)
    name = "value_and_grad"
    return _derived(function, name, wrt, lambda f: Grad(_scalar_wrt(f, wrt), True), has_aux)


@staged_as("jacobian")
@guarded
def jacobian(
    function: Differentiable,
    wrt: Which = 0,
    *,
    has_aux: bool = False,
    blocks: bool = False,
    sparse: bool = False,
) -> Function:
    """The derivative of each Float of the result. The result's axes, then the argument's.

    With `blocks`, there is an array for each tensor of the result and each of the arguments, in
    tuples that nest as the result's do, and then as the gradient's do.

    With `sparse`, it is one `scipy.sparse.csr_array` of the entries that are not zero. That has a
    row for each Float of the result, and a column for each of the arguments in `wrt`, in order.
    """
    if sparse and blocks:
        raise ArgumentError("a sparse Jacobian is one matrix, so it has no blocks")
    if isinstance(function := as_function(function), PythonFunction):
        return function.then("jacobian", wrt=wrt, has_aux=has_aux, blocks=blocks, sparse=sparse)

    def derivative(f: Overload) -> Derivative:
        return SparseJacobian(_wrt(f, wrt)) if sparse else Jacobian(_wrt(f, wrt), blocks)

    return _derived(function, "jacobian", (wrt, blocks, sparse), derivative, has_aux)


@staged_as("hessian")
@guarded
def hessian(
    function: Differentiable,
    wrt: Which = 0,
    *,
    has_aux: bool = False,
    blocks: bool = False,
    sparse: bool = False,
) -> Function:
    """The Jacobian of the gradient."""
    gradient = grad(function, wrt, has_aux=has_aux)
    return jacobian(gradient, wrt, has_aux=has_aux, blocks=blocks, sparse=sparse)


@staged_as("hvp")
@guarded
def hvp(function: Differentiable, wrt: Which = 0) -> Function:
    """The Hessian times a direction, which follows its parameter: `hvp(f)(w, v, x)`."""
    if isinstance(function := as_function(function), PythonFunction):
        return function.then("hvp", wrt=wrt)
    return transformed(function, "hvp", repr(wrt), lambda f: Hvp(_scalar_wrt(f, wrt)))


@staged_as("vmap")
@guarded
def vmap(
    function: Differentiable, in_axes: int | tuple[int | None, ...] | list[int | None] = 0
) -> Function:
    """The function over a new first axis. `in_axes` has 0 for each mapped parameter, else None."""
    if isinstance(function := as_function(function), PythonFunction):
        return function.then("vmap", in_axes=in_axes)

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


@staged_as("jvp")
@guarded
def jvp(
    function: Differentiable,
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
    if isinstance(function := as_function(function), PythonFunction):
        return tuple(
            function.then("pushed_forward", wrt=wrt, has_aux=has_aux)(
                tuple(primals), tuple(tangents)
            )
        )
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


@staged_as("vjp")
@guarded
def vjp(function: Differentiable, *primals: object, has_aux: bool = False) -> tuple[Any, ...]:
    """The function's value, its pullback, and any aux.

    The pullback takes a cotangent shaped like the value, in which None is zero, and gives a tuple
    with an entry for each parameter. It may be called again, and does not change if the arguments
    or the value do.
    """
    if isinstance(function := as_function(function), PythonFunction):
        return _python_vjp(function, primals, has_aux)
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


def _python_vjp(
    function: PythonFunction, primals: tuple[object, ...], has_aux: bool
) -> tuple[Any, ...]:
    """That of the translation's entry, whose tape lasts beyond the call."""
    version, (arguments, objects) = function.specialise(primals, {}, writes=False)
    translation = version.translation
    try:
        results, pull_back = vjp(version.entry, *arguments)
    except ExecutionError as error:
        function.raise_unless_mended(error, version, writes=False)
        return _python_vjp(function, primals, has_aux)
    value = translation.leave(results, objects)
    if has_aux and not (isinstance(value, tuple) and len(value) == 2):
        raise ArgumentError(f"{function.__name__}: has_aux needs a result (value, aux)")

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        seeds = translation.cotangents((cotangent, None) if has_aux else cotangent)
        pairs = zip(arguments, pull_back(seeds), strict=True)  # a sparse one keeps its integers
        return translation.gradients(tuple(x if dx is None else dx for x, dx in pairs))

    return (value[0], pullback, value[1]) if has_aux else (value, pullback)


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
