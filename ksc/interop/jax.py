"""ksc functions as JAX primitives, which XLA calls through its foreign function interface.

One primitive serves all: its parameters are an operator and the shapes of its results. Each of
JAX's transforms binds it again with another operator. A BOG has no size that is known ahead, so
XLA cannot hold one, and the reverse mode runs the forward pass again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import NamedSharding, PartitionSpec

from ksc.api.guard import guarded
from ksc.api.python import PythonFunction, as_function
from ksc.api.transforms import Differentiable
from ksc.backends.leaves import Leaf
from ksc.calling.arrays import Mismatch, fits
from ksc.driver.shapes import Extents
from ksc.interop import _xla
from ksc.interop._adapter import Adapter, describe
from ksc.interop._operator import Operator
from ksc.interop._python import Bridge, Framework
from ksc.lang.types import INTEGER, Type, scalar_of
from ksc.transforms.recipes import Pullback, Pushforward, Vmap

__all__ = ["as_jax"]

_primitive = Primitive("ksc")
_primitive.multiple_results = True

_lax: Any = jax.lax  # whose names change between versions
_vary = partial(_lax.pcast, to="varying") if hasattr(_lax, "pcast") else _lax.pvary


@guarded
def as_jax(function: Differentiable) -> Callable[..., Any]:
    """The function as one that JAX can compile, differentiate and batch, on the CPU.

    Its results have the dtype of its arguments, float32 or float64. It writes to none of them.
    """
    if isinstance(function := as_function(function), PythonFunction):
        bridge = Bridge(function, Framework(_own_dtype, _widest, _narrowed, as_jax))

        def through_bridge(*args: object, **named: object) -> Any:
            return bridge(args, named)

        describe(through_bridge, function)
        return through_bridge
    adapter = Adapter(function)
    if function._program.settings.backend != "cpp":
        raise adapter.refusal("XLA calls compiled code: load the program with backend='cpp'")

    def call(*args: object, **named: object) -> Any:
        operands = adapter.operands(args, named, _own_dtype)
        values = [
            x.value if _own_dtype(x.value) is None else jnp.asarray(x.value) for x in operands
        ]
        floats = [value for value, x in zip(values, operands, strict=True) if x.is_float]
        default = jax.dtypes.canonicalize_dtype(adapter.default_dtype)
        operator = adapter.operator(jnp.result_type(*floats or [default]).name)
        arrays = [_array(adapter, operator, k, value) for k, value in enumerate(values)]
        known = {
            k: _concrete(adapter, operator, k, operands[k].value) for k in operator.shapes.inputs
        }
        shapes = operator.shapes.of_results([x.shape for x in arrays], known)
        return adapter.result(_bind(operator, _varying_alike(arrays), shapes))

    describe(call, function)
    return call


def _widest(value: Any) -> Any:
    array = jnp.asarray(value)
    return (
        array.astype(jnp.promote_types(array.dtype, jnp.result_type(float)))
        if _is_inexact(array)
        else array
    )


def _narrowed(result: Any, arrays: Sequence[Any]) -> Any:
    floats = [array.real for array in map(jnp.asarray, arrays) if _is_inexact(array)]
    if not (floats and isinstance(result, jax.Array) and _is_inexact(result)):
        return result
    return result.astype(jnp.result_type(*floats, 1j if jnp.iscomplexobj(result) else 1.0))


def _is_inexact(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jnp.inexact)


def _own_dtype(value: object) -> np.dtype[Any] | None:
    if not (isinstance(value, jax.Array) or hasattr(value, "__jax_array__")):
        return None
    dtype: object = jnp.asarray(value).dtype
    if not isinstance(dtype, np.dtype):  # a random key's
        raise Mismatch(f"is an array of {dtype}")
    return dtype


def _array(adapter: Adapter, operator: Operator, position: int, value: Any) -> Any:
    """JAX would wrap an Integer that is too wide for it around."""
    t = operator.arguments[position]
    dtype, is_integer = _dtype(operator, t), scalar_of(t) is INTEGER
    if isinstance(value, jax.Array):  # the handler widens and checks what cannot be cast
        return value if is_integer and not np.can_cast(value.dtype, dtype) else value.astype(dtype)
    if is_integer and not fits(np.asarray(value), dtype):
        place = adapter.places[position]
        raise adapter.refusal(f"{place} does not fit in 32 bits: set jax_enable_x64")
    return jnp.asarray(value, dtype)


def _concrete(adapter: Adapter, operator: Operator, position: int, value: Any) -> Leaf:
    if isinstance(value, jax.core.Tracer):
        raise adapter.refusal(
            f"the shape of the result may depend on the value of {adapter.places[position]},"
            " which is traced, and JAX needs shapes before it has values. Pass a Python or NumPy"
            " value (under jit, see static_argnums), or in .ks define a [shape f] that reads only"
            " sizes."
        )
    return operator.leaf(position, value)


def _varying_alike(arrays: list[Any]) -> list[Any]:
    """Under `shard_map`, operands must vary over the same axes of the mesh.

    The cast transposes to the sum over devices that the gradient of a shared argument needs.
    """
    varying = list(map(_varying_axes, arrays))
    every = frozenset().union(*varying)
    pairs = zip(arrays, varying, strict=True)
    return [x if axes == every else _vary(x, tuple(every - axes)) for x, axes in pairs]


def _varying_axes(array: Any) -> frozenset[Any]:
    t = jax.typeof(array)
    return frozenset(t.manual_axis_type.varying if hasattr(t, "manual_axis_type") else t.vma)


def _dtype(operator: Operator, leaf: Type) -> Any:
    """Integers have 32 bits unless JAX is set to allow 64."""
    return jax.dtypes.canonicalize_dtype(operator.dtype(leaf))


def _bind(operator: Operator, arrays: Sequence[Any], shapes: Sequence[Extents]) -> Any:
    return _primitive.bind(*arrays, operator=operator, shapes=tuple(shapes))


def _abstract_results(
    first: Any, *_: Any, operator: Operator, shapes: Sequence[Extents]
) -> list[Any]:
    """They vary over a mesh as the operands do."""
    whole = NamedSharding(first.sharding.mesh, PartitionSpec())
    return [
        first.update(shape=shape, dtype=_dtype(operator, t), weak_type=False, sharding=whole)
        for shape, t in zip(shapes, operator.results, strict=True)
    ]


def _run(*arrays: Any, operator: Operator, shapes: Sequence[Extents]) -> Any:
    results = _abstract_results(jax.typeof(arrays[0]), operator=operator, shapes=shapes)
    return _xla.call(operator, arrays, results)


def _jvp(primals: Any, tangents: Any, *, operator: Operator, shapes: Sequence[Extents]) -> Any:
    given = {
        k: dx
        for k, dx in enumerate(tangents)
        if not isinstance(dx, ad.Zero) and dx.dtype != jax.dtypes.float0
    }
    results, floats = _bind(operator, primals, shapes), operator.float_results
    found = {k: ad.Zero(jax.typeof(y).to_tangent_aval()) for k, y in enumerate(results)}
    if given and floats:
        pushforward = operator.applied(Pushforward(tuple(given)))
        pushed = _bind(pushforward, [*primals, *given.values()], [shapes[k] for k in floats])
        found.update(zip(floats, pushed, strict=True))
    return results, list(found.values())


def _transpose(cotangents: Any, *args: Any, operator: Operator, shapes: Sequence[Extents]) -> Any:
    """A linear function's transpose is its pullback, at any point.

    That of a pushforward is the pullback of the function itself, which needs no forward mode.
    """
    linear = {k: arg.aval for k, arg in enumerate(args) if ad.is_undefined_primal(arg)}
    point = [ad.zeros_like_aval(linear[k]) if k in linear else arg for k, arg in enumerate(args)]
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
_primitive.def_abstract_eval(_abstract_results)
mlir.register_lowering(_primitive, mlir.lower_fun(_run, multiple_results=True), platform="cpu")
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
