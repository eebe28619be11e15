"""ksc functions as JAX primitives, which XLA calls through its foreign function interface.

One primitive serves all: its parameters are an operator and the shapes of its results. Each of
JAX's transforms binds it again with another operator. A BOG has no size that is known ahead, so
XLA cannot hold one, and the reverse mode runs the forward pass again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ksc.api.function import Function
from ksc.api.guard import guarded
from ksc.interop import _xla
from ksc.interop._adapter import Adapter, Operand
from ksc.interop._operator import Extents, Operator
from ksc.lang.errors import ArgumentError
from ksc.lang.types import FLOAT, Type
from ksc.transforms.recipes import Pullback, Pushforward, Vmap

__all__ = ["as_jax"]

_primitive = Primitive("ksc")
_primitive.multiple_results = True


@guarded
def as_jax(function: Function) -> Callable[..., Any]:
    """The function as one that JAX can compile, differentiate and batch, on the CPU.

    It computes in the dtype of its arguments, float32 or float64.
    """
    adapter = Adapter(function)
    if function._program.settings.backend != "cpp":
        raise adapter.refusal("XLA calls compiled code: load the program with backend='cpp'")

    def call(*args: object, **named: object) -> Any:
        operands = adapter.operands(args, named)
        arrays = [_array(adapter, operand) for operand in operands]
        pairs = zip(arrays, operands, strict=True)
        floats = [x for x, o in pairs if o.scalar is FLOAT and jnp.issubdtype(x.dtype, np.floating)]
        operator = adapter.operator(jnp.result_type(*floats or [adapter.default_dtype]).name)
        known = {k: _concrete(adapter, operands[k]) for k in operator.shape_inputs}
        shapes = operator.result_shapes([x.shape for x in arrays], known)
        cast = [
            x.astype(_dtype(operator, t)) for x, t in zip(arrays, operator.arguments, strict=True)
        ]
        return adapter.result(_bind(operator, cast, shapes))

    adapter.describe(call)
    return call


def _array(adapter: Adapter, operand: Operand) -> Any:
    try:
        array = jnp.asarray(operand.value)
    except (TypeError, OverflowError) as error:
        raise adapter.refusal(f"{operand.place} cannot be a JAX array: {error}") from None
    kind = "f" if jnp.issubdtype(array.dtype, np.floating) else array.dtype.kind  # as is bfloat16
    adapter.check_kind(operand, kind, array.dtype)
    return array


def _concrete(adapter: Adapter, operand: Operand) -> Any:
    if isinstance(operand.value, jax.core.Tracer):
        raise ArgumentError(
            f"{adapter.name}: the shape of the result may depend on the value of {operand.place},"
            " which is traced, and JAX needs shapes before it has values. Pass a Python or NumPy"
            " value (under jit, see static_argnums), or define a [shape f] that reads only sizes."
        )
    return np.asarray(operand.value)


def _dtype(operator: Operator, leaf: Type) -> Any:
    """Integers have 32 bits unless JAX is set to allow 64."""
    return jax.dtypes.canonicalize_dtype(operator.dtype(leaf))


def _bind(operator: Operator, arrays: Sequence[Any], shapes: Sequence[Extents]) -> Any:
    return _primitive.bind(*arrays, operator=operator, shapes=tuple(shapes))


def _outline(*_: Any, operator: Operator, shapes: Sequence[Extents]) -> list[Any]:
    pairs = zip(shapes, operator.results, strict=True)
    return [jax.core.ShapedArray(shape, _dtype(operator, t)) for shape, t in pairs]


def _run(*arrays: Any, operator: Operator, shapes: Sequence[Extents]) -> Any:
    return _xla.call(operator, arrays, _outline(operator=operator, shapes=shapes))


def _jvp(primals: Any, tangents: Any, *, operator: Operator, shapes: Sequence[Extents]) -> Any:
    given = {
        k: dx
        for k, dx in enumerate(tangents)
        if not isinstance(dx, ad.Zero) and dx.dtype != jax.dtypes.float0
    }
    outline, floats = _outline(operator=operator, shapes=shapes), operator.float_results
    found = {k: ad.Zero(y.to_tangent_aval()) for k, y in enumerate(outline)}
    if given and floats:
        pushforward = operator.applied(Pushforward(tuple(given)))
        pushed = _bind(pushforward, [*primals, *given.values()], [shapes[k] for k in floats])
        found.update(zip(floats, pushed, strict=True))
    return _bind(operator, primals, shapes), list(found.values())


def _transpose(cotangents: Any, *args: Any, operator: Operator, shapes: Sequence[Extents]) -> Any:
    """A linear function's transpose is its pullback, at any point.

    That of a pushforward is the pullback of the function itself, which needs no forward mode.
    """
    linear = {k: arg.aval for k, arg in enumerate(args) if ad.is_undefined_primal(arg)}
    point = [jnp.zeros_like(linear[k]) if k in linear else arg for k, arg in enumerate(args)]
    wrt, inner = tuple(linear), operator.inner
    if isinstance(operator.transform, Pushforward) and inner and wrt[0] >= len(inner.arguments):
        count = len(inner.arguments)
        wrt = tuple(operator.transform.wrt[k - count] for k in linear)
        operator, point = inner, point[:count]
    seeds = [ad.instantiate_zeros(cotangent) for cotangent in cotangents]
    found = _bind(
        operator.applied(Pullback(wrt)), [*point, *seeds], [x.shape for x in linear.values()]
    )
    return list(map(dict(zip(linear, found, strict=True)).get, range(len(args))))


def _batch(args: Any, axes: Any, *, operator: Operator, shapes: Sequence[Extents]) -> Any:
    mapped = tuple(axis is not None for axis in axes)
    pairs = zip(args, axes, strict=True)
    moved = [x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs]
    count = moved[mapped.index(True)].shape[0]
    results = _bind(operator.applied(Vmap(mapped)), moved, [(count, *shape) for shape in shapes])
    return results, [0] * len(results)


_primitive.def_impl(_run)
_primitive.def_abstract_eval(_outline)
mlir.register_lowering(_primitive, mlir.lower_fun(_run, multiple_results=True), platform="cpu")
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
