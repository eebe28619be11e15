"""Builds a kernel's C++ into a cffi extension module, and loads it.

Every kernel has the same C signature, so cffi's wrapper and the runtime's definitions are compiled
once for each toolchain, and only linked after that.
"""

from __future__ import annotations

import os
import pickle
import re
import sys
import sysconfig
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec
from pathlib import Path
from types import ModuleType

import _cffi_backend

from ksc.backends import cache
from ksc.backends.file_stamps import are_current, changed_since, stamps
from ksc.backends.toolchain.compiler import Toolchain, eigen_flags, library_flags
from ksc.lang import forks
from ksc.lang.errors import CompileError, KscError
from ksc.lang.resources import CPP_RUNTIME

_MODULE = "_ksc_kernel"
_FUNCTIONS = """
int ks_call(const char* words, void** pointers, void* results);
void ks_free(void* data);
void ks_free_tape(void* tape);
void* ks_share(void* runtime, int (*host)(const char* output, long size));
void ks_close_host(void);
void ks_stop_calls(void);
"""
_PYTHON_FUNCTIONS = """
extern "Python" int ks_host(const char* output, long size);
int Py_AtExit(void (*function)(void));
"""
# The library's own handler would bring in its demangler, which is larger than most kernels.
_RUNTIME = """
#include "runtime.h"
namespace __gnu_cxx {
void __verbose_terminate_handler() { fputs("ksc: std::terminate was called\\n", stderr), abort(); }
}
"""
_LONG = 800  # lines, from which compiling a kernel takes so long that fewer optimisations are used

_locks: dict[str, threading.Lock] = {}
os.register_at_fork(after_in_child=_locks.clear)


def fingerprint(toolchain: Toolchain) -> str:
    python = sys.version, sys.prefix, EXTENSION_SUFFIXES[0], _cffi_backend.__version__
    return cache.digest(toolchain.fingerprint, python, _FUNCTIONS, _PYTHON_FUNCTIONS)


def prepare(toolchain: Toolchain) -> None:
    """Starts on the shared objects, which are then ready by the time there is C++ to link."""
    _in_background(lambda: (_shared_objects(toolchain), toolchain.link_flags()))


def _in_background(job: Callable[[], object]) -> None:
    def run() -> None:
        with suppress(KscError):  # `build` meets the same fault, and reports it
            job()

    threading.Thread(target=run, name="ksc-prepare").start()


def build(
    toolchain: Toolchain,
    text: str,
    *,
    blas: bool = False,
    flags: Sequence[str] = (),
    libraries: Sequence[str | Path] = (),
    definitions: Sequence[str] = (),
    macros: Mapping[str, object] | None = None,
) -> str:
    """Returns a name for `load`. `flags` go to the compiler and to the linker.

    `definitions` are headers of `cpp_runtime`, to be compiled with the `macros`: see
    Note [Libraries].
    """
    name = (
        f"{cache.digest(fingerprint(toolchain), text, blas, flags, libraries, definitions)}.kernel"
    )
    with _locks.setdefault(name, threading.Lock()):
        if _library(name):
            return name
        with cache.workspace() as folder:
            (folder / "kernel.cpp").write_text(text, encoding="utf-8")
            compiling = toolchain.compile_flags(blas=blas, fast_compile=text.count("\n") > _LONG)
            makers = [partial(_defined, toolchain, each, macros or {}) for each in definitions]
            for make in makers:
                _in_background(make)
            toolchain.run([*compiling, *flags, "-MD", "-c", "kernel.cpp"], folder)
            objects = ["kernel.o", *map(str, _shared_objects(toolchain))]
            objects += [str(make()) for make in makers]
            linking = [*flags, *library_flags(libraries), *toolchain.link_flags(blas=blas)]
            toolchain.run([*toolchain.flags, "-shared", *objects, *linking, "-oout"], folder)
            linked = [str(each) for each in libraries if isinstance(each, Path)]
            _store(name, folder, [*_included(folder / "kernel.d"), *linked])
    return name


def _included(rule: Path) -> list[str]:
    """The files in the rule for Make that -MD wrote, but for our own, which keys stand for."""
    words = re.findall(r"(?:\\[ #]|\S)+", os.fsdecode(rule.read_bytes()).replace("\\\n", " "))
    paths = [rule.parent / re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words[1:]]
    return [str(p) for p in paths if {CPP_RUNTIME, cache.location()}.isdisjoint(p.parents)]


def _store(name: str, folder: Path, inputs: list[str]) -> None:
    """See Note [Stale code]. Other code gets another file, since a path is loaded only once."""
    taken = stamps(inputs)
    is_doubtful = changed_since(inputs, (folder / "kernel.cpp").stat().st_ctime_ns)
    library = f"{cache.digest(name, taken)}.so"
    cache.write(library, (folder / "out").read_bytes(), private=is_doubtful)
    cache.write(name, pickle.dumps((library, taken)), private=is_doubtful)


def _library(name: str) -> Path | None:
    if stored := cache.read(name):
        library, taken = pickle.loads(stored)
        return cache.find(library) if are_current(taken) else None
    return None


def load(name: str) -> ModuleType | None:
    """The module that `build` made, if it is still there, whole, and up to date."""
    path = _library(name)
    if path is None:
        return None
    loader = ExtensionFileLoader(_MODULE, str(path))
    try:
        return loader.create_module(ModuleSpec(_MODULE, loader, origin=str(path)))
    except ImportError as error:
        if not path.exists():  # another process evicted it
            return None
        raise CompileError(f"cannot load compiled code: {error}") from None


@forks.postponed()
def wrapper_flags() -> list[str]:
    """For the C that cffi writes."""
    includes = [f"-I{sysconfig.get_path(kind)}" for kind in ("include", "platinclude")]
    return ["-xc", "-Og", "-fPIC", "-w", *includes]


def _shared_objects(toolchain: Toolchain) -> list[Path]:
    """Neither has an inner loop, and a first call waits for both, so they are barely optimised."""

    def make_runtime(folder: Path) -> None:
        (folder / "runtime.cpp").write_text(_RUNTIME)
        flags = toolchain.compile_flags()
        toolchain.run([*flags, "-Og", "-c", "runtime.cpp", "-oout"], folder)

    def make_wrapper(folder: Path) -> None:
        with forks.postponed():
            from cffi import FFI
            from cffi.recompiler import make_c_source

            ffi = FFI()
            ffi.cdef(_FUNCTIONS + _PYTHON_FUNCTIONS)
            make_c_source(ffi, _MODULE, _FUNCTIONS, str(folder / "wrapper.c"))
        toolchain.run([*wrapper_flags(), "-c", "wrapper.c", "-oout"], folder)

    key = fingerprint(toolchain)
    return [_once(f"{key}-runtime.o", make_runtime), _once(f"{key}-wrapper.o", make_wrapper)]


def _defined(toolchain: Toolchain, header: str, macros: Mapping[str, object]) -> Path:
    defined = [f"-D{name}={value}" for name, value in macros.items()]

    def make(folder: Path) -> None:
        (folder / "library.cpp").write_text(f'#include "{header}"\n')
        flags = [*toolchain.compile_flags(), *eigen_flags(), "-DNDEBUG", *defined]
        toolchain.run([*flags, "-c", "library.cpp", "-oout"], folder)

    return _once(f"{cache.digest(fingerprint(toolchain), header, defined)}-library.o", make)


def _once(name: str, make: Callable[[Path], None]) -> Path:
    """The entry of this name. If it is missing, `make` writes it as "out" in a folder."""
    with _locks.setdefault(name, threading.Lock()):
        if path := cache.find(name):
            return path
        with cache.workspace() as folder:
            make(folder)
            return cache.write(name, (folder / "out").read_bytes())
