"""An export as a shared library, a Python extension module or an executable."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cffi import FFI

from ksc.backends import cache
from ksc.backends.cpp.foreign import UserCode, blame
from ksc.backends.cpp.headers import libraries_of
from ksc.backends.cpp.unit import CppUnit
from ksc.backends.export.header import Interface
from ksc.backends.toolchain import platform
from ksc.backends.toolchain.compiler import (
    Rejected,
    Toolchain,
    eigen_flags,
    library_flags,
    openblas,
)

# Gives the module the `ffi` and the `lib` through which the shim calls the module's own file.
_OPENING = "module.ffi, module.lib = ffi, ffi.dlopen(module.__file__)"
_MODULE = """
#include "interop/extension.h"
static const unsigned char ksc_shim[] = {{{shim}, 0}};
KS_EXTENSION(PyInit_{name}, "{name}", ksc_shim)
"""


@dataclass(frozen=True, slots=True)
class Source:
    """An export's C++, and what that was made from."""

    text: str
    units: Sequence[CppUnit]
    user: UserCode


def library(toolchain: Toolchain, source: Source, name: str) -> bytes:
    """`name` is that of the file, by which programs that link the library will look for it."""
    with cache.workspace() as folder:
        _link(toolchain, source, [*platform.SHARED, *platform.own_name(name), "-oout"], folder)
        return (folder / "out").read_bytes()


def module(
    toolchain: Toolchain, source: Source, interface: Interface, name: str, shim: str
) -> bytes:
    """`shim` is Python that runs at import, with the new module in its variable `module`."""
    ffi = FFI()
    ffi.cdef(interface.declarations())
    ffi.set_source(name, None)
    declarations = io.StringIO()
    with contextlib.redirect_stdout(None):  # cffi reports what it generates
        ffi.emit_python_code(declarations)  # type: ignore[arg-type]
    opening = f"exec({declarations.getvalue() + _OPENING!r}, {{'module': module}})"
    program = f"{opening}\nexec(compile({shim!r}, '<{name}>', 'exec'))"
    text = _MODULE.format(name=name, shim=",".join(map(str, program.encode())))
    with cache.workspace() as folder:
        (folder / "module.cpp").write_text(text, encoding="utf-8")
        toolchain.run([*toolchain.compile_flags(), "-c", "module.cpp", "-omodule.o"], folder)
        _link(toolchain, source, [*platform.SHARED, "module.o", "-oout"], folder)
        return (folder / "out").read_bytes()


def executable(toolchain: Toolchain, source: Source, path: Path) -> None:
    with cache.workspace() as folder:
        _link(toolchain, source, [f"-o{path}"], folder)


def _link(toolchain: Toolchain, source: Source, more: Sequence[str], folder: Path) -> None:
    (folder / "program.cpp").write_text(source.text, encoding="utf-8")
    libraries = libraries_of(header for unit in source.units for header in unit.headers)
    libraries += source.user.libraries
    blas = any("LAPACK" in unit.libraries for unit in source.units)
    flags = [*toolchain.compile_flags(blas=blas), *source.user.flags]
    flags += eigen_flags() if any("Eigen" in unit.libraries for unit in source.units) else []
    libraries += [openblas()] if blas else []
    try:
        toolchain.run([*flags, "-c", "program.cpp", "-oprogram.o"], folder)
        toolchain.link(["program.o", *more, *source.user.flags, *library_flags(libraries)], folder)
    except Rejected as error:
        edefs = [edef for unit in source.units for edef in unit.foreign]
        raise (blame(error, edefs) if source.user.paths else error) from None
