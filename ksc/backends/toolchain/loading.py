"""Loads a kernel's library. cffi calls it by its ABI, so no wrapper is compiled."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

import _cffi_backend

from ksc.backends.toolchain import building
from ksc.lang.errors import CompileError

# cffi's own FFI would import a C parser, which takes longer than a load from the cache does.
ffi: Any = _cffi_backend.FFI()

HOST = "int(*)(const char* output, long size)"


class Library(NamedTuple):
    """The functions of `ks_functions`, in `cpp_runtime/runtime/kernel.h`."""

    call: Any
    free: Any
    free_tape: Any
    share: Any
    close_host: Any
    stop_calls: Any


_TYPES = Library(
    call="int(*)(const char* words, void** pointers, void* results)",
    free="void(*)(void* data)",
    free_tape="void(*)(void* tape)",
    share=f"void*(*)(void* runtime, {HOST})",
    close_host="void(*)(void)",
    stop_calls="void(*)(void)",
)


def load(name: str) -> Library | None:
    """What `building.build` made, if it is still there, whole, and up to date."""
    path = building.find(name)
    if path is None:
        return None
    try:
        loaded = ctypes.CDLL(str(path))  # for good, since results and threads outlive a kernel
    except OSError as error:
        if not path.exists():  # another process evicted it
            return None
        raise CompileError(f"cannot load compiled code: {error}") from None
    addresses = (ctypes.c_void_p * len(_TYPES)).in_dll(loaded, "ks_functions")
    return Library(*map(ffi.cast, _TYPES, addresses))
