"""All that differs between systems and processors. The C++ has `runtime/platform.h`."""

from __future__ import annotations

import ctypes
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

IS_MACOS = sys.platform == "darwin"
IS_X86 = os.uname().machine in ("x86_64", "amd64")

NATIVE = ("-march=native" if IS_X86 else "-mcpu=native",)
LIBRARY_SUFFIX = ".dylib" if IS_MACOS else ".so"

_GOLD = "-fuse-ld=gold"  # the faster linker
# The process may have loaded a C++ library that is older than the compiler's.
_STATIC = "-static-libstdc++ -Wl,--exclude-libs,libstdc++.a"
LINK_OPTIONS = () if IS_MACOS else (f"{_GOLD} {_STATIC}", _STATIC, _GOLD)  # the best first
# A library may use functions of the Python that loads it.
SHARED = ("-shared", "-Wl,-undefined,dynamic_lookup") if IS_MACOS else ("-shared",)


def own_name(name: str) -> list[str]:
    """Flags that give a library the name by which programs that link it will look for it."""
    option, value = ("-install_name", f"@rpath/{name}") if IS_MACOS else ("-soname", name)
    return ["-Xlinker", option, "-Xlinker", value]


def cores() -> int:
    """Those on which this process may run."""
    return (os.cpu_count() or 1) if IS_MACOS else len(os.sched_getaffinity(0))


def use_default_float_mode() -> None:
    """Makes this thread round to nearest and keep subnormal numbers."""
    libc = ctypes.CDLL(None)
    libc.fesetenv(libc["_FE_DFL_ENV"] if IS_MACOS else ctypes.c_void_p(-1))


@cache
def identity() -> list[str]:
    """What a `NATIVE` target looks at, and the C library that kernels link."""
    system = os.uname()
    if IS_MACOS:
        name, size = ctypes.create_string_buffer(256), ctypes.c_size_t(256)
        sysctl = ctypes.CDLL(None).sysctlbyname
        sysctl(b"machdep.cpu.brand_string", name, ctypes.byref(size), None, ctypes.c_size_t(0))
        return [system.machine, system.release, name.value.decode()]
    found = [system.machine]
    with suppress(OSError, ValueError):  # musl has no version to ask for
        found.append(os.confstr("CS_GNU_LIBC_VERSION") or "")
    with Path("/proc/cpuinfo").open() as lines:
        for line in lines:
            if not line.strip():
                break
            if line.startswith(("vendor_id", "model", "flags", "Features", "CPU", "isa", "cpu\t")):
                found.append(line)
    return found


def vector_maths() -> list[str]:
    """The file of glibc's libmvec, if it is here. Only the system's own linker finds it unasked."""
    return _installed("libmvec.so.1", "_ZGVbN2v_log")


def exception_handling() -> list[str]:
    """The system's files with which C++ throws and catches, if it has them, as NumPy needs."""
    found = _installed("libstdc++.so.6", "__cxa_throw")
    found += _installed("libgcc_s.so.1", "_Unwind_Resume")
    return found if len(found) == 2 else []


def _installed(library: str, function: str) -> list[str]:
    try:
        address = ctypes.CDLL(library)[function]
    except (OSError, AttributeError):
        return []
    info = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the path
    ctypes.CDLL(None).dladdr(address, info)
    return [os.fsdecode(info[0] or library)]
