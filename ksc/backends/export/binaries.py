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
from ksc.backends.toolchain.compiler import Rejected, Toolchain, eigen_flags, library_flags
from ksc.backends.toolchain.extension import wrapper_flags

# cffi's own initialiser is renamed, so that this one can run the shim on the module that it makes.
_INITIALISER = """
#undef PyInit_{name}
static const unsigned char ksc_shim[] = {{{shim}, 0}};

PyMODINIT_FUNC PyInit_{name}(void) {{
    PyObject* module = ksc_cffi_module();
    if (!module) return NULL;
    const char* text = (const char*)ksc_shim;
    PyObject* builtins = PyEval_GetBuiltins();
    PyObject* scope = Py_BuildValue("{{sOsO}}", "module", module, "__builtins__", builtins);
    PyObject* code = scope ? Py_CompileString(text, "<{name}>", Py_file_input) : NULL;
    PyObject* done = code ? PyEval_EvalCode(code, scope, scope) : NULL;
    Py_XDECREF(scope);
    Py_XDECREF(code);
    Py_XDECREF(done);
    return done ? module : NULL;
}}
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
        _link(toolchain, source, ["-shared", "-Xlinker", f"-soname={name}", "-oout"], folder)
        return (folder / "out").read_bytes()


def module(
    toolchain: Toolchain, source: Source, interface: Interface, name: str, shim: str
) -> bytes:
    """`shim` is Python that runs at import, with the new module in its variable `module`."""
    ffi = FFI()
    ffi.cdef(interface.declarations())
    ffi.set_source(name, f"#define PyInit_{name} ksc_cffi_module\n{interface.header()}")
    wrapper = io.StringIO()
    with contextlib.redirect_stdout(None):  # cffi reports what it generates
        ffi.emit_c_code(wrapper)  # type: ignore[arg-type]
    initialiser = _INITIALISER.format(name=name, shim=",".join(map(str, shim.encode())))
    with cache.workspace() as folder:
        (folder / "wrapper.c").write_text(wrapper.getvalue() + initialiser, encoding="utf-8")
        toolchain.run([*wrapper_flags(), "-c", "wrapper.c"], folder)
        _link(toolchain, source, ["-shared", "wrapper.o", "-oout"], folder)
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
    linking = [*library_flags(libraries), *toolchain.link_flags(blas=blas)]
    try:
        toolchain.run([*flags, "program.cpp", *more, *linking], folder)
    except Rejected as error:
        edefs = [edef for unit in source.units for edef in unit.foreign]
        raise (blame(error, edefs) if source.user.paths else error) from None
