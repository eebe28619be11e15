"""The C++ headers and libraries of plugins. A kernel gets only those that its edefs name."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ksc.backends.toolchain.compiler import Rejected
from ksc.lang.errors import CompileError
from ksc.lang.ir import Function
from ksc.lang.registry import Point
from ksc.lang.symbols import Symbols


@dataclass(frozen=True, slots=True)
class Header:
    """A library is a name that the linker looks for, or else a file."""

    path: Path
    libraries: tuple[str | Path, ...]
    is_foreign: bool = False  # it defines edefs as a user's C++ does, and so sees the same `ks`


HEADERS: Point[Header] = Point("header")


def header_of(edef: Function, symbols: Symbols) -> Header | None:
    name = symbols.associate("header", edef)
    if name is not None and name not in HEADERS:
        raise CompileError(f"`{edef.name}` needs C++, but {HEADERS.missing(str(name))}", edef.span)
    return None if name is None else HEADERS[str(name)]


def libraries_of(headers: Iterable[Header]) -> list[str | Path]:
    return [library for header in headers for library in header.libraries]


def blame_headers(error: Rejected, headers: Sequence[Header]) -> CompileError:
    culprits = " or ".join(HEADERS.describe(header.path.name) for header in headers)
    complaints = [line for line in error.log.splitlines() if "error" in line or "ld" in line[:20]]
    return CompileError("\n".join([f"cannot build with {culprits}", *complaints[:5], str(error)]))
