"""A C++ file from units: the runtime, then plugins' and users' C++, then a namespace for each unit.

Kernels and exports are all made so. They differ in the functions that they add to call the units.

Note [Sites]
A message starts with its place in the source. An export holds that text. A kernel holds only a
number, after the byte 1, which its caller looks up. So a function that moves keeps its library.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from ksc.backends.cpp.foreign import UserCode, include, leaf_type
from ksc.backends.cpp.text import quoted
from ksc.backends.cpp.unit import CppUnit
from ksc.lang.types import is_flat

# Gives the text that brings in a file. A str is a path within `cpp_runtime`.
Include: TypeAlias = Callable[[str | Path], str]

_FOREIGN = """\
#pragma push_macro("ks")
#undef ks
#define ks ks_foreign
{text}#pragma pop_macro("ks")
"""


def kernel_source(unit: CppUnit, user: UserCode) -> str:
    """Defines `ks_call`. See Note [Calling convention] in `cpp_runtime/entry.h`."""
    numbered = replace(unit, sites={f"\x01{k}": name for k, name in enumerate(unit.sites.values())})
    entry = f"KS_ENTRY(ks_main0, {str(unit.recursive).lower()})\n"
    return preamble([unit], user) + namespace(numbered, 0) + main_function(unit, 0) + entry


def preamble(
    units: Sequence[CppUnit],
    user: UserCode,
    runtime: Sequence[str] = (),
    include: Include = include,
) -> str:
    """All that the units need, and more of the `runtime`. They share a dtype and a target."""
    lines = [f"#define {name} {x}\n" for unit in units[:1] for name, x in unit.macros.items()]
    headers = [header for unit in units for header in unit.headers]
    foreign = [header.path for header in headers if header.is_foreign]
    foreign += user.paths if any(unit.foreign for unit in units) else ()
    files: list[str | Path] = [name for unit in units for name in unit.runtime]
    files += [header.path for header in headers if header.path not in foreign]
    files += [*runtime, *(["foreign/bridge.h"] if foreign else [])]
    lines += map(include, dict.fromkeys(files))
    return "".join(lines) + as_foreign("".join(map(include, dict.fromkeys(foreign))))


def definitions_of(units: Sequence[CppUnit]) -> list[str]:
    return [name for unit in units for name in unit.definitions]


def as_foreign(text: str) -> str:
    """Code that is written against `cpp_runtime/foreign/knossos.h`, and calls its namespace ks."""
    return text and _FOREIGN.format(text=text)


def namespace(unit: CppUnit, number: int) -> str:
    sites = "".join(f"constexpr ks::Site {x} = {quoted(at)};\n" for at, x in unit.sites.items())
    return f"\nnamespace {{\nnamespace unit{number} {{\n{sites}{unit.code}}}\n}}\n"


def invocation(unit: CppUnit, number: int, arguments: Sequence[str]) -> list[str]:
    """Statements that run a unit in `ctx`. Its results are then `r0`, `r1` and so on."""
    operands = [*(f"r{i}" for i in range(len(unit.results))), *arguments]
    return [
        *(f"{leaf_type(t)} r{i};" for i, t in enumerate(unit.results)),
        f"unit{number}::{unit.entry}({', '.join(['ctx', *operands])});",
    ]


def main_function(unit: CppUnit, number: int) -> str:
    """Defines `ks_main0` or the like: the `ks::Main` that reads arguments and writes results."""
    body = [
        *(["[[maybe_unused]] ks::SerialBlas serial;"] if unit.blas else []),
        *(f"auto a{i} = in.read<{leaf_type(t)}>();" for i, t in enumerate(unit.params)),
        *invocation(unit, number, [f"a{i}" for i in range(len(unit.params))]),
        *(f"out.write{'_flat' * is_flat(t)}(r{i});" for i, t in enumerate(unit.results)),
    ]
    heading = f"static void ks_main{number}(ks::Context& ctx, ks::Reader& in, ks::Writer& out)"
    return f"\n{heading} {{\n" + "".join(f"    {line}\n" for line in body) + "}\n"
