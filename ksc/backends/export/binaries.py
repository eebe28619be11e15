"""An export as a shared library, or as a Python extension module."""

from __future__ import annotations

import contextlib
import io
import sysconfig
from collections.abc import Sequence
from keyword import iskeyword
from pathlib import Path

from cffi import FFI

from ksc.backends import cache
from ksc.backends.cpp.foreign import UserCode, blame
from ksc.backends.cpp.headers import library_flags
from ksc.backends.export.header import Interface
from ksc.backends.toolchain.compiler import Rejected, Toolchain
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


def library(
    toolchain: Toolchain, interface: Interface, source: str, user: UserCode, name: str
) -> bytes:
    """`name` is that of the file, by which programs that link the library will look for it."""
    with cache.workspace() as folder:
        return _link(toolchain, interface, source, user, ["-Xlinker", f"-soname={name}"], folder)


def module(
    toolchain: Toolchain, interface: Interface, source: str, user: UserCode, name: str
) -> bytes:
    ffi = FFI()
    ffi.cdef(interface.declarations())
    ffi.set_source(name, f"#define PyInit_{name} ksc_cffi_module\n{interface.header()}")
    wrapper = io.StringIO()
    with contextlib.redirect_stdout(None):  # cffi reports what it generates
        ffi.emit_c_code(wrapper)  # type: ignore[arg-type]
    call = f"install(module, {interface.prefix!r}, {interface.dtype!r}, {_table(interface)!r})\n"
    shim = (_SHIM.read_text("utf-8") + call).encode()
    initialiser = _INITIALISER.format(name=name, shim=",".join(map(str, shim)))
    includes = [f"-I{sysconfig.get_path(kind)}" for kind in ("include", "platinclude")]
    with cache.workspace() as folder:
        (folder / "wrapper.c").write_text(wrapper.getvalue() + initialiser, encoding="utf-8")
        toolchain.run(["-xc", "-O1", "-fPIC", "-w", *includes, "-c", "wrapper.c"], folder)
        return _link(toolchain, interface, source, user, ["wrapper.o"], folder)


def _link(
    toolchain: Toolchain,
    interface: Interface,
    source: str,
    user: UserCode,
    more: Sequence[str],
    folder: Path,
) -> bytes:
    units = [function.export.unit for function in interface.functions]
    (folder / "program.cpp").write_text(source, encoding="utf-8")
    linking = toolchain.link_flags(threads=any(unit.threads for unit in units), blas=False)
    flags = [*toolchain.compile_flags(threads=False, blas=False), *user.flags, "-shared"]
    linking += library_flags(header for unit in units for header in unit.headers)
    try:
        toolchain.run([*flags, "program.cpp", *more, *linking, "-oout"], folder)
    except Rejected as error:
        edefs = [edef for unit in units for edef in unit.foreign]
        raise (blame(error, edefs) if edefs else error) from None
    return (folder / "out").read_bytes()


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
