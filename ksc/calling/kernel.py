"""Calls a compiled kernel on leaves. See Note [Calling convention] in `cpp_runtime/entry.h`."""

from __future__ import annotations

import atexit
import copy
import ctypes
import math
import re
import struct
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from ksc.backends.leaves import Array, Leaf, Tape, dtype_of, joined, layout, objects
from ksc.backends.toolchain.loading import HOST, Library, ffi
from ksc.lang.errors import ExecutionError
from ksc.lang.types import (
    BOG,
    BOOL,
    FLOAT,
    INTEGER,
    STRING,
    UNIT,
    Tensor,
    Type,
    depth,
    is_flat,
    scalar_of,
)

CODES: dict[Type, str] = {FLOAT: "d", INTEGER: "q", BOOL: "?7x"}  # as `struct` spells them
REPORT = "4q"
_INTERRUPTED, _OVER_BUDGET = 2, 3


class OverBudget(ExecutionError):
    """A call was stopped by its `Resources`, not by a fault."""


@dataclass(frozen=True, slots=True)
class Resources:
    """What a call may use. A budget of 0 is none; that for memory is in bytes, for each arena."""

    threads: int = 1
    work_budget: int = 0
    memory_budget: int = 0


class Outcome(NamedTuple):
    leaves: list[Leaf]
    work: int  # in the units of `Context::spend`
    bytes: int  # allocated in all, whether or not at the same time


@runtime_checkable
class Runner(Protocol):
    """What a backend makes of a function. Tapes among its results may refer to its arguments."""

    def run(self, arguments: Sequence[Leaf]) -> Outcome: ...


class Kernel:
    def __init__(
        self,
        library: Library,
        arguments: Sequence[Type],
        results: Sequence[Type],
        floats: str,
        resources: Resources,
        sites: Sequence[str] = (),
    ) -> None:
        _share_runtime(library)
        self.library = library
        self.sites = [site.encode(errors="backslashreplace").decode() for site in sites]
        self.arguments, self.results, self.floats = arguments, results, floats
        keeps_tape = any(scalar_of(leaf) is BOG for leaf in results)
        self.request = resources.threads, keeps_tape, resources.work_budget, resources.memory_budget
        self.layouts = [layout(leaf) for leaf in results if isinstance(leaf, Tensor)]
        self.reply = struct.Struct("=" + REPORT + "".join(map(_result_codes, results)))
        self.reply_type = ffi.typeof(f"void*[{self.reply.size // 8}]")

    def within(self, resources: Resources) -> Kernel:
        """The same code, with other limits."""
        other = copy.copy(self)
        budgets = resources.work_budget, resources.memory_budget
        other.request = resources.threads, self.request[1], *budgets
        return other

    def run(self, arguments: Sequence[Leaf]) -> Outcome:
        sent = _Arguments(self.request)
        for leaf, t in zip(arguments, self.arguments, strict=True):
            sent.add(leaf, t, self.floats)
        reply = ffi.new(self.reply_type)
        if status := self.library.call(sent.words(self.layouts), sent.pointers, reply):
            raise self.failure(status, reply)
        _, tape, work, allocated, *words = self.reply.unpack(ffi.buffer(reply))
        owners = tape and (ffi.gc(reply[1], self.library.free_tape), sent, arguments)
        received = _Results(self, iter(words), owners)
        return Outcome([received.take(t) for t in self.results], work, allocated)

    def failure(self, status: int, reply: Any) -> BaseException:
        message = "out of memory"
        if reply[0]:
            message = ffi.string(ffi.cast("char*", reply[0])).decode(errors="replace")
            self.library.free(reply[0])
        site = re.match(r"\x01(\d{1,9})", message)  # see Note [Sites] in `cpp/translation.py`
        if site and int(site[1]) < len(self.sites):
            message = self.sites[int(site[1])] + message[site.end() :]
        if status == _INTERRUPTED:
            return _interruptions.pop(threading.get_ident())
        return (OverBudget if status == _OVER_BUDGET else ExecutionError)(message)


class _Arguments:
    def __init__(self, request: Sequence[int]) -> None:
        self.codes = ["=4q"]
        self.values: list[float] = list(request)
        self.pointers: list[Any] = []
        self.strings: list[Any] = []  # kept alive for the arrays that point to them

    def words(self, layouts: Sequence[int]) -> bytes:
        return struct.pack(f"{''.join(self.codes)}{len(layouts)}q", *self.values, *layouts)

    def add(self, leaf: Leaf, t: Type, floats: str) -> None:
        if isinstance(t, Tensor):
            start = len(self.values)
            parts = self._flat_parts(leaf, depth(t))
            self.codes.append(f"{len(self.values) - start}q")
            self.pointers.append(self._scalars(parts, scalar_of(t), floats))
        elif t is BOG:
            self.pointers.append(ffi.cast("void*", leaf.box if leaf else 0))
        elif t is STRING:
            self.pointers.append(ffi.from_buffer(leaf.encode()))
            self.add(len(self.pointers[-1]), INTEGER, floats)
        elif t != UNIT:
            self.codes.append(CODES[t])
            self.values.append(leaf)

    def _flat_parts(self, leaf: Array, depth: int) -> list[Array]:
        self.values += (leaf.ndim, *leaf.shape)
        if leaf.ndim == depth:
            return [leaf]
        rows: list[Array] = leaf.ravel().tolist()
        if leaf.ndim + 1 < depth:
            return [part for row in rows for part in self._flat_parts(row, depth - leaf.ndim)]
        ranks_and_sizes = [1] * (2 * len(rows))  # of vectors, which may be very many
        ranks_and_sizes[1::2] = map(len, rows)
        self.values += ranks_and_sizes
        return rows

    def _scalars(self, parts: list[Array], scalar: Type, floats: str) -> Any:
        if scalar == UNIT:
            return ffi.NULL
        items = (item for part in parts for item in part.flat)
        if scalar is BOG:
            data = np.array([tape.box if tape else 0 for tape in items], np.int64)
        elif scalar is STRING:
            texts = [ffi.from_buffer(text.encode()) for text in items]
            self.strings += texts
            data = np.array([(int(ffi.cast("long", t)), len(t)) for t in texts], np.int64)
        else:
            data = parts[0] if len(parts) == 1 else joined(parts, dtype_of(scalar, floats))
        return ffi.from_buffer(data)


class _Results:
    def __init__(self, kernel: Kernel, words: Iterator[Any], owners: object) -> None:
        self.free, self.floats = kernel.library.free, kernel.floats
        self.words, self.owners = words, owners

    def take(self, t: Type) -> Leaf:
        if t == UNIT:
            return None
        word = next(self.words)
        if isinstance(t, Tensor):
            return self._tensor(t, word)
        if t is STRING:
            return self._string(word, next(self.words))
        return self._tape(word) if t is BOG else word

    def _tensor(self, t: Tensor, address: int) -> Array:
        if is_flat(t):
            shape = [next(self.words) for _ in range(t.rank)]
            return self._scalars(address, shape, t.element)
        extents = self._scalars(next(self.words), [next(self.words)], INTEGER).tolist()
        if depth(t) == 2:  # a vector of vectors, which may be very many
            ends = [0, *accumulate(extents[1:])]
            whole = self._scalars(address, ends[-1:], scalar_of(t))
            return objects([*map(whole.__getitem__, map(slice, ends, ends[1:]))], extents[:1])
        count = sum(map(math.prod, _flat_shapes(t, iter(extents))))
        data, stream, used = self._scalars(address, [count], scalar_of(t)), iter(extents), 0

        def tensor(t: Tensor) -> Array:
            nonlocal used
            shape = [next(stream) for _ in range(t.rank)]
            size = math.prod(shape)
            if isinstance(t.element, Tensor):
                return objects([tensor(t.element) for _ in range(size)], shape)
            used += size
            return data[used - size : used].reshape(shape)

        return tensor(t)

    def _scalars(self, address: int, shape: list[int], scalar: Type) -> Array:
        owned = ffi.gc(ffi.cast("char*", address), self.free)
        count = math.prod(shape)
        if scalar in (BOG, STRING):
            words = ffi.unpack(ffi.cast("long*", owned), count * (1 + (scalar is STRING)))
            if scalar is BOG:
                return objects([self._tape(box) for box in words], shape)
            return objects(list(map(self._string, words[::2], words[1::2])), shape)
        dtype = dtype_of(scalar, self.floats)
        return np.ndarray(shape, dtype, ffi.buffer(owned, count * dtype.itemsize))

    def _string(self, address: int, size: int) -> str:
        data: bytes = ffi.unpack(ffi.cast("char*", address), size) if size else b""
        return data.decode(errors="replace")

    def _tape(self, box: int) -> Tape | None:
        return Tape(tape_kind(self.floats), box, self.owners) if box else None


def tape_kind(floats: str) -> str:
    return f"cpp {floats}"


def _flat_shapes(t: Tensor, extents: Iterator[int]) -> Iterator[list[int]]:
    shape = [next(extents) for _ in range(t.rank)]
    if isinstance(t.element, Tensor):
        for _ in range(math.prod(shape)):
            yield from _flat_shapes(t.element, extents)
    else:
        yield shape


def _result_codes(t: Type) -> str:
    if isinstance(t, Tensor):
        return f"{1 + t.rank if is_flat(t) else 3}q"
    return (CODES | {UNIT: "", STRING: "2q", BOG: "q"})[t]


# All kernels use the runtime of the first to be loaded, and so its pool of contexts.
_runtimes: dict[None, Any] = {}
_interruptions: dict[int, BaseException] = {}


def _share_runtime(library: Library) -> None:
    if not _runtimes:
        _runtimes.setdefault(None, library.share(ffi.NULL, _host))
        atexit.register(library.close_host)  # see Note [Exit] in `cpp_runtime/runtime/host.h`
        ctypes.pythonapi.Py_AtExit(ctypes.c_void_p(int(ffi.cast("uintptr_t", library.stop_calls))))
    library.share(_runtimes[None], ffi.NULL)


def _visit(output: Any, size: int) -> int:
    """Merely entering this function lets Python run its signal handlers."""
    if size and sys.stdout:
        sys.stdout.write(ffi.unpack(output, size).decode(errors="replace"))
    return 0


def _keep(_: object, error: BaseException, traceback: object) -> None:
    _interruptions[threading.get_ident()] = error


_host = ffi.callback(HOST, _visit, error=1, onerror=_keep)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_host))  # a call may come after this module is cleared
