"""An export as a shared library, a Python extension module or an executable."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from keyword import iskeyword
from pathlib import Path

from cffi import FFI

from ksc.backends import cache
from ksc.backends.cpp.foreign import UserCode, blame
from ksc.backends.cpp.headers import libraries_of
from ksc.backends.cpp.unit import CppUnit
from ksc.backends.export.header import Interface
from ksc.backends.toolchain.compiler import Rejected, Toolchain, library_flags
from ksc.backends.toolchain.extension import wrapper_flags
from ksc.lang.types import UNIT, Tensor, Tuple, Type, packed

_SHIM = Path(__file__).with_name("shim.py")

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


def module(toolchain: Toolchain, source: Source, interface: Interface, name: str) -> bytes:
    ffi = FFI()
    ffi.cdef(interface.declarations())
    ffi.set_source(name, f"#define PyInit_{name} ksc_cffi_module\n{interface.header()}")
    wrapper = io.StringIO()
    with contextlib.redirect_stdout(None):  # cffi reports what it generates
        ffi.emit_c_code(wrapper)  # type: ignore[arg-type]
    call = f"install(module, {interface.prefix!r}, {interface.dtype!r}, {_table(interface)!r})\n"
    shim = (_SHIM.read_text("utf-8") + call).encode()
    initialiser = _INITIALISER.format(name=name, shim=",".join(map(str, shim)))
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
    flags = [*toolchain.compile_flags(), *source.user.flags]
    linking = [*library_flags(libraries), *toolchain.link_flags()]
    try:
        toolchain.run([*flags, "program.cpp", *more, *linking], folder)
    except Rejected as error:
        edefs = [edef for unit in source.units for edef in unit.foreign]
        raise (blame(error, edefs) if source.user.paths else error) from None


def _table(interface: Interface) -> list[object]:
    """The functions, as the shim's `install` takes them."""
    table: list[object] = []
    for function in interface.functions:
        export = function.export
        params: dict[str, object] = {}
        for param in export.params:
            name = "".join(c if f"_{c}".isidentifier() else "_" for c in param.name)
            params[_python_name(name, list(params))] = _form(param.type)
        name = _python_name(function.name.removeprefix(f"{interface.prefix}_"), ["ffi", "lib"])
        result = _form(packed([result.type for result in export.results]))
        table.append((name, function.name, "\n".join(export.comment), params, result))
    return table


def _python_name(name: str, taken: Sequence[str]) -> str:
    name = name if name.isidentifier() else f"_{name}"
    while iskeyword(name) or name in taken:
        name += "_"
    return name


def _form(t: Type, rank: int = 0) -> object:
    match t:
        case Tensor(own, element):
            return _form(element, rank + own)
        case Tuple(members) if members:
            return [_form(member, rank) for member in members]
    return "Unit" if t == UNIT else str(t), rank
