"""More versions of an export's code, for processors with wider vectors, in the same C++ file.

The runtime's headers depend on the width, so each version has a copy of them, in a namespace of its
own. The system's headers and the user's C++ come earlier, once, and so run on any processor.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from ksc.backends.cpp.foreign import UserCode
from ksc.backends.cpp.translation import definitions_of, main_function, namespace, preamble
from ksc.backends.cpp.unit import CppUnit
from ksc.backends.export.amalgamation import Amalgamation

# What each width may use. `vector_bytes`, in `runtime/platform.h`, tests for the same.
_AVX2 = "avx", "avx2", "fma", "bmi", "bmi2", "popcnt"
FEATURES = {32: _AVX2, 64: (*_AVX2, "avx512f", "avx512dq", "avx512cd", "avx512bw", "avx512vl")}

_PUBLIC = "ks", "ks_free", "ks_free_tape", "ks_share", "ks_close_host", "ks_stop_calls"
_VERSION = """
#ifdef __x86_64__  // All of it again, for vectors of {width} bytes.
{saving}{renaming}{libraries}{announcing}#ifdef __clang__
#undef KS_NO_LIBMVEC
#define KS_NO_LIBMVEC  // Clang would pass it vectors in memory, as the file's own target does
#pragma clang attribute push(__attribute__((target("{features}"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("{features}")
#endif
{code}#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
{restoring}#endif
"""
_ENTRY = """
static int ks_call{number}(const char* words, void** pointers, void* results) {{
    return ks::enter(ks_main{number}, {recursive}, words, pointers, results);
}}
"""


def can_gain(units: Sequence[CppUnit], wider: Sequence[CppUnit]) -> bool:
    """A plugin's header may depend on the width, and cannot be included again."""
    if not all(header.is_foreign for unit in units for header in unit.headers):
        return False
    pairs = zip(units, wider, strict=True)
    return any(unit.code != other.code or unit.runtime != ("ksc.h",) for unit, other in pairs)


def kernels(units: Sequence[CppUnit], first: int) -> str:
    """Defines `ks_call0` and so on, numbered from `first`."""
    return "".join(
        namespace(unit, k)
        + main_function(unit, k)
        + _ENTRY.format(number=k, recursive=str(unit.recursive).lower())
        for k, unit in enumerate(units, first)
    )


def version(units: Sequence[CppUnit], first: int, prefix: str, user: UserCode) -> str:
    width, copy = units[0].vector_bytes, Amalgamation()
    copy("foreign/knossos.h")  # which the first version has, for the user's C++

    def include(name: str | Path) -> str:
        return copy(name) if isinstance(name, str) else ""

    # A library's templates could not inline what was compiled for another processor than they were.
    libraries = "".join(include(name) for name in definitions_of(units) if "numerics/" in name)
    code = preamble(units, user, ["runtime.h", *definitions_of(units)], include)
    # The pragmas define no macros, and the headers define theirs afresh.
    announced = [f"__{feature.upper()}__" for feature in FEATURES[width]]
    macros = [*_PUBLIC, *announced, *dict.fromkeys(re.findall(r"(?m)^#define (KS_\w+)", code))]
    return _VERSION.format(
        width=width,
        saving="".join(f'#pragma push_macro("{name}")\n#undef {name}\n' for name in macros),
        renaming="".join(f"#define {name} {prefix}__{name}{width}\n" for name in _PUBLIC),
        libraries=libraries,
        announcing="".join(f"#define {name} 1\n" for name in announced),
        features=",".join(FEATURES[width]),
        code=code + kernels(units, first),
        restoring="".join(f'#pragma pop_macro("{name}")\n' for name in macros),
    )


def choice(number: int, count: int, widths: Sequence[int]) -> str:
    """Statements that set `entry` to the best version of one of `count` kernels."""
    tests = (
        f"    if (ks_vector_bytes >= {width}) entry = ks_call{number + k * count};\n"
        for k, width in enumerate(widths, 1)
    )
    return f"    auto entry = ks_call{number};\n" + (
        f"#ifdef __x86_64__\n{''.join(tests)}#endif\n" if widths else ""
    )
