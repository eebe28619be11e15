"""The C++ headers and libraries of plugins. A kernel gets only those that its edefs name."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ksc.backends import cache
from ksc.backends.toolchain.compiler import Rejected
from ksc.lang.errors import CompileError
from ksc.lang.ir import Function
from ksc.lang.registry import Point
from ksc.lang.resources import CPP_RUNTIME
from ksc.lang.symbols import Symbols

if TYPE_CHECKING:
    from ksc.backends.cpp.unit import CppUnit

_RUNTIME = '#include "ksc.h"\n'


@dataclass(frozen=True, slots=True)
class Header:
    """A library is a name that the linker looks for, or else a file."""

    path: Path
    libraries: tuple[str | Path, ...]


HEADERS: Point[Header] = Point("header")


def with_includes(unit: CppUnit, edefs: Iterable[Function], symbols: Symbols) -> CppUnit:
    """The unit with the headers of the edefs that it calls, which then need no user's C++."""
    needs = {edef: header for edef in edefs if (header := _header_of(edef, symbols))}
    headers = tuple(dict.fromkeys(needs.values()))
    foreign = {needs[edef] for edef in unit.foreign if edef in needs}
    lines = "".join(_include(header, foreign=header in foreign) for header in headers)
    return replace(
        unit,
        text=unit.text.replace(_RUNTIME, _RUNTIME + lines, 1),
        foreign={edef: call for edef, call in unit.foreign.items() if edef not in needs},
        headers=headers,
    )


def _header_of(edef: Function, symbols: Symbols) -> Header | None:
    name = symbols.associate("header", edef)
    if name is not None and name not in HEADERS:
        raise CompileError(f"`{edef.name}` needs C++, but {HEADERS.missing(str(name))}", edef.span)
    return None if name is None else HEADERS[str(name)]


def _include(header: Header, *, foreign: bool) -> str:
    """A `foreign` header defines edefs as a user's C++ does, and so sees the same `ks`."""
    line = f'#include "{header.path}"\n'
    if not foreign:
        return line
    bridge = f'#include "{CPP_RUNTIME / "foreign/bridge.h"}"\n'
    text = f"{bridge}#define ks ks_foreign\n{line}#undef ks\n"
    return f'#include "{cache.write_plain(f"{cache.digest(text)}.h", text.encode())}"\n'


def library_flags(headers: Iterable[Header]) -> list[str]:
    flags: list[str] = []
    for library in dict.fromkeys(library for header in headers for library in header.libraries):
        if isinstance(library, Path):
            flags += ["-Xlinker", str(library), "-Xlinker", "-rpath", "-Xlinker"]
            flags.append(str(library.parent))
        else:
            flags.append(f"-l{library}")
    return flags


def blame_headers(error: Rejected, headers: Sequence[Header]) -> CompileError:
    culprits = " or ".join(HEADERS.describe(header.path.name) for header in headers)
    complaints = [line for line in error.log.splitlines() if "error" in line or "ld" in line[:20]]
    return CompileError("\n".join([f"cannot build with {culprits}", *complaints[:5], str(error)]))
