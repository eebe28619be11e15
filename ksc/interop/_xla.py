"""Calls kernels from XLA, through the one handler in `cpp_runtime/interop/xla_handler.h`."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

import jax
from jaxlib.version import __version__ as jaxlib_version

from ksc.backends import cache as disk
from ksc.backends.leaves import layout
from ksc.backends.toolchain import platform
from ksc.backends.toolchain.compiler import Toolchain
from ksc.backends.toolchain.loading import ffi
from ksc.calling.kernel import Kernel
from ksc.driver.progress import progress
from ksc.interop._operator import Operator

_TARGET = "ksc_call"


def call(operator: Operator, arrays: Sequence[Any], results: Sequence[Any]) -> Any:
    _register(operator)
    return jax.ffi.ffi_call(_TARGET, results)(*arrays, key=operator.key)


@cache
def _register(operator: Operator) -> None:
    """A computation names its kernel by key, since JAX may store it, and an address goes stale."""
    kernel = operator.runner
    assert isinstance(kernel, Kernel)
    functions = kernel.library.call, kernel.library.free
    layouts = [layout(leaf) for leaf in kernel.results]
    _handler().ks_register(
        operator.key.encode(),
        *(ctypes.c_void_p(int(ffi.cast("uintptr_t", function))) for function in functions),
        kernel.request[0],
        (ctypes.c_int64 * len(layouts))(*layouts),
        len(layouts),
        (ctypes.c_char_p * len(kernel.sites))(*map(str.encode, kernel.sites)),
        len(kernel.sites),
    )


@cache
def _handler() -> ctypes.CDLL:
    toolchain = Toolchain.find()
    name = f"{disk.digest(toolchain.fingerprint, jaxlib_version, _TARGET)}.so"
    if (path := disk.find(name)) is None:
        with progress("Building the handler for XLA"), disk.workspace() as folder:
            (folder / "handler.cpp").write_text('#include "interop/xla_handler.h"\n')
            flags = [*toolchain.compile_flags(), "-O1", f"-I{jax.ffi.include_dir()}"]
            toolchain.run([*flags, "-c", "handler.cpp", "-ohandler.o"], folder)
            toolchain.link([*platform.SHARED, "handler.o", "-oout"], folder)
            path = disk.write(name, (folder / "out").read_bytes())
    library = ctypes.CDLL(str(path))
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(library.ks_handler), platform="cpu")
    return library
