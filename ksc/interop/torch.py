"""ksc functions as differentiable PyTorch operators.

There are three layers, since no one of PyTorch's interfaces serves all its transforms:

    _enter      one opaque call, to the bytecode tracer of `torch.compile`
    _Apply      the derivatives and the batching rule, for autograd and `torch.func`
    ksc::call   the operator that runs a kernel, and that stands for it in a compiled graph

Note [BOGs in tensors]
Only tensors pass from a compiled forward graph to its backward. So `ksc::call` returns a *ticket*
with its results: a tensor that holds the number of a BOG, and whose memory keeps that BOG alive.
A ticket may be of no use: it was copied and its original freed, the arguments that its BOG refers
to were recomputed elsewhere, or another gradient is wanted. Then the pullback starts from scratch.
"""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, no_type_check
from uuid import uuid4
from weakref import finalize

import numpy as np
import torch
from torch import Tensor
from torch.fx.immutable_collections import immutable_dict, immutable_list

from ksc.api.function import Function
from ksc.api.guard import guarded
from ksc.api.python import PythonFunction, as_function
from ksc.api.transforms import Differentiable
from ksc.backends.leaves import Array, Leaf
from ksc.calling.arrays import Mismatch
from ksc.calling.containers import members, with_members
from ksc.driver.shapes import Extents
from ksc.interop._adapter import Adapter, describe
from ksc.interop._operator import Operator, Positions
from ksc.interop._python import Bridge, Framework
from ksc.lang.types import INTEGER, Type, depth, scalar_of
from ksc.transforms.recipes import Pullback, Pushforward, Vmap

__all__ = ["as_torch"]

# A graph holds only tensors, numbers and strings, so it refers to these by key.
_callers: dict[str, Callable[..., Any]] = {}
_operators: dict[str, Operator] = {}

_SYMBOLS: dict[type, np.dtype[Any]] = {  # what `torch.compile` passes for a number that varies
    torch.SymFloat: np.dtype(float),
    torch.SymInt: np.dtype(int),
    torch.SymBool: np.dtype(bool),
}


@guarded
def as_torch(function: Differentiable) -> Callable[..., Any]:
    """The function as a differentiable operator on CPU tensors.

    Its results have the dtype of its arguments, float32 or float64. It writes to none of them.
    """
    return _TorchFunction(as_function(function))


class _TorchFunction:
    def __init__(self, function: Function) -> None:
        describe(self, function)
        self._function = function
        if isinstance(function, PythonFunction):  # what it means may change from call to call
            self._key = uuid4().hex
            bridge = Bridge(function, Framework(_own_dtype, _widest, _narrowed, as_torch))
            _callers[self._key] = lambda args, named: bridge(_thawed(args), _thawed(named))
            finalize(self, _callers.pop, self._key)
        else:
            adapter = Adapter(function)
            self._key = adapter.operator(adapter.default_dtype).key
            _callers.setdefault(self._key, partial(_adapt, adapter))

    @no_type_check  # torch.compile reads this method, and could not read checks added to it
    def __call__(self, /, *args: object, **named: object) -> Any:
        return _enter(self._key, args, named)

    def __repr__(self) -> str:
        return f"as_torch({self._function!r})"

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Function]]:
        return as_torch, (self._function,)


@torch.compiler.allow_in_graph
@no_type_check
def _enter(key: str, args: Sequence[object], named: dict[str, object]) -> Any:
    return _dispatch(key, args, named)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _dispatch(key: str, args: Sequence[object], named: dict[str, object]) -> Any:
    """If a graph breaks at `_enter`, the tracer follows it in, but must come no further."""
    return _callers[key](args, named)


def _thawed(value: Any) -> Any:
    """A graph has lists and dicts of its own kinds."""
    if isinstance(value, immutable_dict | immutable_list):
        value = dict(value) if isinstance(value, dict) else list(value)
    found = members(value)
    return value if found is None else with_members(value, map(_thawed, found.values()))


def _adapt(adapter: Adapter, args: Sequence[object], named: dict[str, object]) -> Any:
    operands = adapter.operands(args, named, _own_dtype)
    # As in PyTorch's own operators, tensors with axes outrank those without, and those, numbers.
    floats = [x.value for x in operands if x.is_float and hasattr(x.value, "dtype")]
    ranks = [(x.ndim > 0, x.itemsize, _name(x.dtype)) for x in floats]
    operator = adapter.operator(max(ranks)[-1] if ranks else adapter.default_dtype)
    pairs = zip(operands, operator.arguments, strict=True)
    return adapter.result(_apply(operator, [_tensor(operator, x.value, t) for x, t in pairs]))


def _widest(value: Any) -> Any:
    if not _is_inexact(value):
        return value
    return value.to(torch.promote_types(value.dtype, torch.float64))


def _narrowed(result: Any, arrays: Sequence[Any]) -> Any:
    ranks = [(x.ndim > 0, x.dtype.to_real()) for x in arrays if _is_inexact(x)]
    if not (ranks and _is_inexact(result)):
        return result
    _, dtype = max(ranks, key=lambda rank: (rank[0], rank[1].itemsize))
    return result.to(dtype.to_complex() if result.is_complex() else dtype)


def _is_inexact(value: object) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def _own_dtype(value: object) -> np.dtype[Any] | None:
    if not isinstance(value, Tensor):
        return _SYMBOLS.get(type(value))
    if value.device.type != "cpu":
        raise Mismatch(f"is on the device {value.device}, and ksc runs on the CPU: use .cpu()")
    if value.layout != torch.strided or value.is_nested:
        raise Mismatch("is not a dense tensor")
    if torch.masked.is_masked_tensor(value):
        raise Mismatch("is a masked tensor")
    if _name(value.dtype) in np.sctypeDict:
        return np.dtype(_name(value.dtype))
    if not value.is_floating_point():
        raise Mismatch(f"is a tensor of {value.dtype}")
    return np.dtype(np.float16)  # the nearest that NumPy has to bfloat16 and its like


def _name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def _tensor(operator: Operator, value: Any, t: Type) -> Tensor:
    if not isinstance(value, Tensor):
        return torch.tensor(value, dtype=_dtype(operator, t), device="cpu")
    if value.dtype == torch.uint64 and scalar_of(t) is INTEGER:
        return value  # a cast could wrap around, so it waits until the values can be checked
    return value.to(_dtype(operator, t))


def _dtype(operator: Operator, leaf: Type) -> Any:
    return getattr(torch, operator.dtype(leaf).name)


def _apply(operator: Operator, tensors: Sequence[Tensor], ticket: Tensor | None = None) -> Any:
    """`ticket` goes with a `Pullback`. Otherwise a BOG is saved, if a backward pass may follow."""
    levels = list(map(_legacy_level, tensors))
    if any(levels):
        return _apply_to_legacy_batch(operator, tensors, levels)
    saves = torch.is_grad_enabled() and ticket is None
    wrt = tuple(k for k, tensor in enumerate(tensors) if saves and tensor.requires_grad)
    return _Apply.apply(_Step(operator, wrt), ticket, *tensors)[:-1]  # type: ignore[no-untyped-call]


def _apply_to_batch(
    operator: Operator, tensors: Sequence[Tensor], axes: Sequence[int | None]
) -> Any:
    batched = operator.applied(Vmap(tuple(axis is not None for axis in axes)))
    pairs = zip(tensors, axes, strict=True)
    return _apply(batched, [x if axis is None else x.movedim(axis, 0) for x, axis in pairs])


def _apply_to_legacy_batch(
    operator: Operator, tensors: Sequence[Tensor], levels: Sequence[int]
) -> Any:
    """`vectorize=True` and `is_grads_batched` use an older vmap, which asks for no batching rule.

    Its innermost batch is unwrapped here, ahead of `_Apply`: autograd sees only what is inside.
    """
    top = max(levels)
    axes = [0 if level == top else None for level in levels]
    pairs = zip(tensors, axes, strict=True)
    plain = [x if axis is None else torch._remove_batch_dim(x, top, 1, 0) for x, axis in pairs]
    return [torch._add_batch_dim(y, 0, top) for y in _apply_to_batch(operator, plain, axes)]


def _legacy_level(tensor: Tensor) -> int:
    """How deeply the innermost of the older vmaps that batch a tensor is nested; 0 for none."""
    level = 0
    while torch._C._functorch.is_legacy_batchedtensor(tensor):
        level += 1
        tensor = torch._remove_batch_dim(tensor, level, 1, 0)
    return level


@dataclass(frozen=True, slots=True)
class _Step:
    operator: Operator
    wrt: Positions


class _Apply(torch.autograd.Function):
    """(step, ticket, tensors...) -> (results..., ticket)"""

    @staticmethod
    def forward(step: _Step, ticket: Tensor | None, *tensors: Tensor) -> tuple[Tensor, ...]:
        _operators[step.operator.key] = step.operator
        return tuple(_call(step.operator.key, list(step.wrt), ticket, list(tensors)))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        step, _, *tensors = inputs
        ctx.operator = step.operator
        ctx.mark_non_differentiable(*(y for y in output if not y.is_floating_point()))
        ctx.save_for_backward(*tensors, output[-1])
        ctx.save_for_forward(*tensors, output[-1])

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        *tensors, ticket = ctx.saved_tensors
        wrt = tuple(k for k, needed in enumerate(ctx.needs_input_grad[2:]) if needed)
        seeds = [cotangents[k] for k in ctx.operator.float_results]
        found = _apply(ctx.operator.applied(Pullback(wrt)), [*tensors, *seeds], ticket)
        # A tensor without rows does not say how long they would be.
        gradients = {k: dx.view(tensors[k].shape) for k, dx in zip(wrt, found, strict=True)}
        return None, None, *map(gradients.get, range(len(tensors)))

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        operator, tensors = ctx.operator, ctx.saved_tensors[:-1]
        given = {
            k: dx for k, dx in enumerate(tangents[2:]) if dx is not None and dx.is_floating_point()
        }
        found = {}
        if operator.float_results:
            pushed = _apply(
                operator.applied(Pushforward(tuple(given))), [*tensors, *given.values()]
            )
            found = dict(zip(operator.float_results, pushed, strict=True))
        return tuple(map(found.get, range(len(operator.results) + 1)))

    @staticmethod
    def vmap(info: Any, in_dims: Any, step: _Step, ticket: Tensor | None, *tensors: Tensor) -> Any:
        results = _apply_to_batch(step.operator, tensors, in_dims[2:])
        return (*results, _blank_ticket()), (*[0] * len(results), None)


# PyTorch asks for it at every call.
_Apply.forward.__signature__ = inspect.signature(_Apply.forward)  # type: ignore[attr-defined]


@dataclass(frozen=True, slots=True)
class _Saved:
    """See Note [BOGs in tensors]."""

    bog: Leaf
    pullback: str  # the key of the operator that it serves
    addresses: list[int]  # of the arguments
    shapes: list[Extents]  # of the results


_saved: dict[int, _Saved] = {}
_numbers = itertools.count(1)


def _ticket(saved: _Saved) -> Tensor:
    number = next(_numbers)
    memory = np.array(number, np.int64)
    _saved[number] = saved
    finalize(memory, _saved.pop, number)
    return torch.from_numpy(memory)


def _blank_ticket() -> Tensor:
    return torch.zeros((), dtype=torch.int64, device="cpu")


@torch.library.custom_op("ksc::call", mutates_args=(), device_types="cpu")
def _call(key: str, wrt: list[int], ticket: Tensor | None, tensors: list[Tensor]) -> list[Tensor]:
    operator, addresses = _operators[key], [tensor.data_ptr() for tensor in tensors]
    saved = None if ticket is None else _saved.get(int(ticket))
    if saved and saved.pullback == key and saved.addresses == addresses[: len(saved.addresses)]:
        assert operator.inner and isinstance(operator.transform, Pullback)
        seeds = _arrays(tensors[len(saved.addresses) :])
        results = operator.inner.run_reverse(operator.transform.wrt, saved.bog, saved.shapes, seeds)
    elif wrt and operator.float_results:
        results, bog = operator.run_forward(tuple(wrt), _arrays(tensors))
        pullback, shapes = operator.applied(Pullback(tuple(wrt))), [y.shape for y in results]
        ticket = _ticket(_Saved(bog, pullback.key, addresses, shapes))
        return [*map(torch.from_numpy, results), ticket]
    else:
        results = operator.run(_arrays(tensors))
    return [*map(torch.from_numpy, results), _blank_ticket()]


def _arrays(tensors: Sequence[Tensor]) -> list[Array]:
    return [tensor.numpy(force=True) for tensor in tensors]


@_call.register_fake
def _abstract_results(
    key: str, wrt: list[int], ticket: Tensor | None, tensors: list[Tensor]
) -> list[Tensor]:
    """The results' shapes and dtypes, for `torch.compile`."""
    operator = _operators[key]
    shapes: Sequence[Sequence[Any]]
    if operator.shapes.inputs:
        unknown = torch.library.get_ctx().new_dynamic_size
        shapes = [[unknown() for _ in range(depth(t))] for t in operator.results]
    else:
        shapes = operator.shapes.of_results([tensor.shape for tensor in tensors], {})
    pairs = zip(shapes, operator.results, strict=True)
    return [
        *(tensors[0].new_empty(s, dtype=_dtype(operator, t)) for s, t in pairs),
        _blank_ticket(),
    ]
