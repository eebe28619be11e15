"""A value and its gradient, summed over the partitions of Dask arrays."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from inspect import BoundArguments
from typing import Any

import cloudpickle
import dask.array as da
from dask.base import unpack_collections
from dask.delayed import delayed

from ksc.api import transforms
from ksc.api.function import Function, invocation
from ksc.api.guard import guarded
from ksc.api.python import PythonFunction
from ksc.api.transforms import Differentiable, Which
from ksc.calling.containers import map_leaves
from ksc.lang import forks
from ksc.lang.errors import ArgumentError
from ksc.transforms.recipes import Grad

__all__ = ["value_and_grad"]

_FAN_IN = 16  # of the tree of sums, whose fixed order makes the result independent of the workers

_compiling = forks.Lock()
_loaded = lru_cache(maxsize=32)(pickle.loads)


@guarded
def value_and_grad(function: Differentiable, wrt: Which = 0) -> Callable[..., tuple[float, Any]]:
    """Like `ksc.value_and_grad`, but summed over the partitions of the Dask arrays it is given.

    Those are split along their first axis, all at the same places. Every other argument goes
    whole to each partition. The result is computed at once, by Dask's current scheduler.
    """
    both = transforms.value_and_grad(function, wrt)

    def call(*args: object, **named: object) -> tuple[float, Any]:
        # As bytes, since the scheduler unpickles what it is sent, and has no need of the program.
        # And afresh, since a Python function's globals may have changed.
        pickled = delayed(cloudpickle.dumps(both), pure=True)
        bound, keywords = _bound(both, wrt, args, named)
        columns = _partitions(both.__name__, bound)
        shared = [delayed(arg, traverse=False) for arg in bound]
        parts = [
            delayed(_evaluate)(
                pickled, list(keywords), *(row.get(k, x) for k, x in enumerate(shared))
            )
            for row in columns
        ]
        while len(parts) > 1:
            groups = [parts[start : start + _FAN_IN] for start in range(0, len(parts), _FAN_IN)]
            parts = [delayed(_total)(group) for group in groups]
        value, gradient = parts[0].compute()
        return value, gradient

    call.__name__, call.__doc__ = both.__name__, both.__doc__
    call.__signature__ = both.__signature__  # type: ignore[attr-defined]
    return call


def _bound(
    both: Function, wrt: Which, args: Sequence[object], named: dict[str, object]
) -> tuple[Sequence[Any], Sequence[str]]:
    """All the arguments, and the keywords of the last of them."""
    try:
        bound = both.__signature__.bind(*args, **named)
    except TypeError as error:
        raise ArgumentError(f"{both.__name__}: {error}") from None
    for name, value in _moving(both, wrt, bound):
        if isinstance(value, da.Array):
            raise ArgumentError(
                f"{both.__name__}: '{name}' is a Dask array, so its gradient is not"
                " a sum over partitions: take the gradient in another parameter, with wrt"
            )
    return [*bound.args, *bound.kwargs.values()], list(bound.kwargs)


def _moving(both: Function, wrt: Which, bound: BoundArguments) -> Iterator[tuple[str, object]]:
    """The arguments of `wrt`, with their names."""
    if isinstance(both, PythonFunction):
        names = list(bound.signature.parameters)
        for which in wrt if isinstance(wrt, tuple | list) else [wrt]:
            if isinstance(which, str):
                yield which, bound.arguments.get(which, bound.kwargs.get(which))
            elif -len(bound.args) <= which < len(bound.args):
                yield names[min(which % len(bound.args), len(names) - 1)], bound.args[which]
        return
    if bound.kwargs:
        raise ArgumentError(f"{both.__name__} is overloaded, so its arguments go by position")
    for overload in both._overloads:
        grad, params = overload.recipe.transforms[-1], overload.signature.params
        assert isinstance(grad, Grad)
        if len(params) == len(bound.args):
            yield from ((params[k].name, bound.args[k]) for k in grad.wrt.positions)


def _partitions(name: str, args: Sequence[Any]) -> list[dict[int, Any]]:
    """For each partition, the rows of each Dask array, by the array's position."""
    arrays = {k: arg for k, arg in enumerate(args) if isinstance(arg, da.Array) and arg.ndim}
    if any(unpack_collections(arg)[0] for k, arg in enumerate(args) if k not in arrays):
        raise ArgumentError(f"{name}: a Dask array must be a whole argument, and have an axis")
    if not arrays:
        raise ArgumentError(f"{name}: no argument is a Dask array")
    if len(arrays) > 1 and any(math.isnan(array.shape[0]) for array in arrays.values()):
        raise ArgumentError(f"{name}: the arrays' sizes are unknown: call compute_chunk_sizes()")
    first, *others = arrays.values()
    if any(len(other) != len(first) for other in others):
        sizes = " and ".join(str(len(array)) for array in arrays.values())
        raise ArgumentError(f"{name}: the Dask arrays have different numbers of rows: {sizes}")
    blocks = [
        array.rechunk((first.chunks[0], *[-1] * (array.ndim - 1))).to_delayed().ravel()
        for array in arrays.values()
    ]
    return [dict(zip(arrays, row, strict=True)) for row in zip(*blocks, strict=True)]


def _evaluate(pickled: bytes, keywords: Sequence[str], *args: object) -> Any:
    with _compiling.held():  # so that one of a worker's threads compiles, and the others wait
        function = _loaded(pickled)
    if isinstance(function, PythonFunction):
        count = len(args) - len(keywords)
        args, named = args[:count], dict(zip(keywords, args[count:], strict=True))
        with _compiling.held():
            version, (leaves, _) = function.specialise(args, named)
            invocation(version.entry, leaves, {}).runner  # noqa: B018 - compiles
        return function(*args, **named)
    call = invocation(function, args, {})
    with _compiling.held():
        call.runner  # noqa: B018 - compiles
    return call.value(call.run())


def _total(parts: Sequence[Any]) -> Any:
    """The sum of values that have one structure."""
    return map_leaves(lambda first, *rest: None if first is None else sum(rest, first), *parts)
