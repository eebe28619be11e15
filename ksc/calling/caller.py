"""Writes a Python function that calls one kernel with next to no overhead.

It serves only arguments that need no conversion, and passes all others on. For the gradient of
`(def f Float ((x : Float) (v : Vec Float)) ...)` in x, it is:

    def call(*args, **named):
        if len(args) == 2 and not named:
            a0, a1, = args
            if isinstance(a0, float) and type(a1) is ndarray and a1.ndim == 1 and ...:
                reply, words = ...  # a spare one
                status = ks_call(pack(1, 0, 0, 0, a0, 1, len(a1)), [from_buffer(a1)], reply)
                ...
                r = unpack(words)
                return r[4]
        return otherwise(*args, **named)

The text holds nothing of the user's, not even names.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ksc.backends.leaves import dtype_of
from ksc.backends.toolchain.loading import ffi
from ksc.calling.kernel import CODES, Kernel
from ksc.calling.overloads import Overload
from ksc.calling.results import Form, Nesting, Part
from ksc.lang.types import (
    BOOL,
    FLOAT,
    INTEGER,
    UNIT,
    Tensor,
    Tuple,
    Type,
    depth,
    is_flat,
    scalar_of,
)

_TEMPLATE = """
def call(*args, **named):
    if len(args) == {count} and not named:
        [{names}] = args
        if {guards}:
            try:
                reply, words = spare = spares.pop()
            except IndexError:
                reply, words = spare = new_reply()
            status = ks_call(pack({words}), {pointers}, reply)
            if status:
                raise failure(status, reply)
            r = unpack(words)
            result = {result}
            spares.append(spare)
            return result
    return otherwise(*args, **named)
"""
_GUARDS: dict[Type, str] = {
    FLOAT: "isinstance({0}, float)",
    INTEGER: "type({0}) is int and -2**63 <= {0} < 2**63",
    BOOL: "type({0}) is bool",
    UNIT: "{0} is None",
}
_CONTIGUOUS_AND_ALIGNED = 0x101
_FIRST_RESULT_WORD = 4


class _Unsuited(Exception):
    """The signature has something that only the general path handles."""


def specialised(
    kernel: Kernel, overload: Overload, otherwise: Callable[..., Any]
) -> Callable[..., Any]:
    try:
        return _Writer(kernel).caller(overload, otherwise)
    except _Unsuited:
        return otherwise


class _Writer:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.guards = ["True"]
        self.codes = "=4q"
        self.words = [str(int(word)) for word in kernel.request]
        self.pointers: list[str] = []
        self.next_word = _FIRST_RESULT_WORD

    def caller(self, overload: Overload, otherwise: Callable[..., Any]) -> Callable[..., Any]:
        kernel = self.kernel
        names = [f"a{i}" for i in range(len(overload.signature.params))]
        staged = iter(kernel.arguments)
        arrays = [
            self.argument(name, param.type, staged)
            for name, param in zip(names, overload.signature.params, strict=True)
        ]
        for d in overload.directions:
            if d.element is not None or len(arrays[d.tangent]) != len(arrays[d.primal]):
                raise _Unsuited
            pairs = zip(arrays[d.tangent], arrays[d.primal], strict=True)
            self.guards += [f"{a}.shape == {b}.shape" for a, b in pairs]
        batched = [array for i in overload.batched for array in arrays[i]]
        if len(batched) > 1:
            self.guards.append(" == ".join(f"len({array})" for array in batched))
        if overload.recipe.is_batched and any(depth(leaf) > 1 for leaf in kernel.results):
            # The general path gives an empty batch the shape of its rows.
            self.guards += [f"{array}.size" for each in arrays for array in each]
        text = _TEMPLATE.format(
            count=len(names),
            names=", ".join(names),
            guards=" and ".join(self.guards),
            words=", ".join([*self.words, *map(str, kernel.layouts)]),
            pointers=f"[{', '.join(self.pointers)}]" if self.pointers else "NULL",
            result=self.result(overload.signature.result, overload.form, iter(kernel.results)),
        )
        scope: dict[str, Any] = {
            "pack": struct.Struct(f"{self.codes}{len(kernel.layouts)}q").pack,
            "unpack": kernel.reply.unpack,
            "spares": [],  # room for replies, which takes longer to make than a small call takes
            "new_reply": lambda: (reply := ffi.new(kernel.reply_type), ffi.buffer(reply)),
            "failure": kernel.failure,
            "ndarray": np.ndarray,
            "otherwise": otherwise,
            **{name: getattr(ffi, name) for name in ("buffer", "from_buffer", "gc", "NULL")},
            "ks_call": kernel.library.call,
            "ks_free": kernel.library.free,
            **{str(scalar): dtype_of(scalar, kernel.floats) for scalar in CODES},
        }
        exec(compile(text, "<ksc caller>", "exec"), scope)
        call: Callable[..., Any] = scope["call"]
        return call

    def argument(self, value: str, t: Type, staged: Iterator[Type]) -> list[str]:
        """Checks and passes the value of an expression. Returns the arrays in it."""
        if isinstance(t, Tuple) and t.members:
            self.guards.append(f"type({value}) is tuple and len({value}) == {len(t.members)}")
            members = enumerate(t.members)
            return [a for i, m in members for a in self.argument(f"{value}[{i}]", m, staged)]
        leaf, scalar = next(staged), scalar_of(t)
        if isinstance(leaf, Tensor) and is_flat(leaf) and scalar in CODES:
            self.guards.append(
                f"type({value}) is ndarray and {value}.ndim == {leaf.rank}"
                f" and ({value}.dtype is {scalar} or {value}.dtype == {scalar})"
                f" and {value}.flags.num & {_CONTIGUOUS_AND_ALIGNED} == {_CONTIGUOUS_AND_ALIGNED}"
            )
            self.codes += f"{1 + leaf.rank}q"
            extents = (f"{value}.shape[{axis}]" for axis in range(1, leaf.rank))
            self.words += [str(leaf.rank), f"len({value})", *extents]  # `*` would be slower
            self.pointers.append(f"from_buffer({value})")
            return [value]
        if t not in _GUARDS:
            raise _Unsuited
        self.guards.append(_GUARDS[t].format(value))
        if t in CODES:
            self.codes += CODES[t]
            self.words.append(value)
        return []

    def result(self, t: Type, form: Form, staged: Iterator[Type]) -> str:
        if isinstance(form, Part) and form.is_sparse:
            raise _Unsuited
        if isinstance(t, Tuple) and t.members:
            forms = [form] * len(t.members) if isinstance(form, Part) else form
            members = zip(t.members, forms, strict=True)
            return f"({''.join([f'{self.result(m, f, staged)}, ' for m, f in members])})"
        if not isinstance(form, Part):
            raise _Unsuited
        leaf, scalar, first = next(staged), scalar_of(t), self.next_word
        if t == UNIT:
            return "None" if form.tangent else "()"
        if t in CODES:
            self.next_word += 1
            return f"r[{first}]"
        if not (isinstance(leaf, Tensor) and is_flat(leaf)):
            raise _Unsuited
        self.next_word += 1 + leaf.rank
        if scalar == UNIT and form.tangent:
            return f"ks_free(reply[{first}])"  # which is None
        # An argument to mirror has passed the guards, so it is an ndarray.
        if scalar not in CODES or (form.like is Nesting.LISTS and not is_flat(t)):
            raise _Unsuited
        extents = [f"r[{word}]" for word in range(first + 1, self.next_word)]
        size = " * ".join([str(dtype_of(scalar, self.kernel.floats).itemsize), *extents])
        data = f"buffer(gc(reply[{first}], ks_free), {size})"
        return f"ndarray(({', '.join(extents)},), {scalar}, {data})"
