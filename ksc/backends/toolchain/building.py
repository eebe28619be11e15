"""Builds a kernel's C++ into a shared library in the cache.

The runtime's definitions are compiled once for each toolchain, and only linked after that.
"""

from __future__ import annotations

import os
import pickle
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from ksc.backends import cache
from ksc.backends.file_stamps import are_current, changed_since, stamps
from ksc.backends.toolchain import platform
from ksc.backends.toolchain.compiler import Toolchain, eigen_flags, library_flags, openblas
from ksc.lang.errors import KscError
from ksc.lang.resources import CPP_RUNTIME

_LONG = 800  # lines, from which compiling a kernel takes so long that fewer optimisations are used

_locks: dict[str, threading.Lock] = {}
os.register_at_fork(after_in_child=_locks.clear)


def prepare(toolchain: Toolchain) -> None:
    """Starts on the runtime, which is then ready by the time there is C++ to link."""
    _in_background(lambda: (_runtime(toolchain), toolchain.link_options()))


def prebuild(toolchain: Toolchain) -> None:
    """Puts in the cache what most kernels link. See Note [Prebuilt entries] in `cache.py`."""
    _runtime(toolchain, is_urgent=False)
    for real in "double", "float":
        macros = {"KS_FLOAT": real, "KS_VECTOR_BYTES": toolchain.vector_bytes()}
        _defined(toolchain, "product_definitions.h", macros)
    toolchain.link_options()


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
    """Returns a name for `find`. `flags` go to the compiler and to the linker.

    `definitions` are headers of `cpp_runtime`, to be compiled with the `macros`: see
    Note [Libraries].
    """
    linked = [*libraries, *([openblas()] if blas else [])]
    name = f"{cache.digest(toolchain.fingerprint, text, linked, flags, definitions)}.kernel"
    with _locks.setdefault(name, threading.Lock()):
        if find(name):
            return name
        with cache.workspace() as folder:
            (folder / "kernel.cpp").write_text(text, encoding="utf-8")
            compiling = toolchain.compile_flags(blas=blas, fast_compile=text.count("\n") > _LONG)
            makers = [partial(_defined, toolchain, each, macros or {}) for each in definitions]
            for make in makers:
                _in_background(make)
            toolchain.run(
                [*compiling, *flags, "-MD", "-MF", "kernel.d", "-c", "kernel.cpp", "-okernel.o"],
                folder,
            )
            objects = [folder / "kernel.o", _runtime(toolchain), *(make() for make in makers)]
            linking = [*platform.SHARED, *flags, *library_flags(linked), "-oout"]
            toolchain.link([*objects, *linking], folder)
            files = [str(each) for each in linked if isinstance(each, Path)]
            _store(name, folder, [*_included(folder / "kernel.d"), *files])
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


def find(name: str) -> Path | None:
    """The library that `build` made, if it is still there, whole, and up to date."""
    if stored := cache.read(name):
        library, taken = pickle.loads(stored)
        return cache.find(library) if are_current(taken) else None
    return None


def _runtime(toolchain: Toolchain, *, is_urgent: bool = True) -> Path:
    """It has no inner loop, so if a first call is waiting for it, it is barely optimised."""
    return _object(toolchain, "runtime/kernel.h", [], ["-Og"] * is_urgent)


def _defined(toolchain: Toolchain, header: str, macros: Mapping[str, object]) -> Path:
    if header.startswith("numerics/"):  # which use Eigen, and serve every dtype and width
        return _object(toolchain, header, [*eigen_flags(), "-DNDEBUG"])
    return _object(toolchain, header, [f"-D{name}={value}" for name, value in macros.items()])


def _object(
    toolchain: Toolchain, header: str, flags: Sequence[str], effort: Sequence[str] = ()
) -> Path:
    """The compiled header. The flags of `effort` do not change what it does."""
    name = f"{cache.digest(toolchain.fingerprint, header, flags)}.o"
    with _locks.setdefault(name, threading.Lock()):
        if path := cache.find(name):
            return path
        with cache.workspace() as folder:
            (folder / "header.cpp").write_text(f'#include "{header}"\n')
            compiling = [*toolchain.compile_flags(), *flags, *effort]
            toolchain.run([*compiling, "-c", "header.cpp", "-oheader.o"], folder)
            return cache.write(name, (folder / "header.o").read_bytes())
