"""The system's C++ compiler: which one, with which flags, and what its failures mean."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ksc.backends import cache as disk
from ksc.backends.toolchain import platform
from ksc.lang import forks
from ksc.lang.errors import CompileError, CompilerBug
from ksc.lang.forks import cached_property
from ksc.lang.limits import MAX_NESTING
from ksc.lang.resources import CPP_RUNTIME

# No -ffast-math: NaN and infinity propagate. The emitter vectorises, so the compiler need not try.
FLAGS = (
    "-std=c++17",
    "-O2",
    "-fwrapv",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fno-tree-vectorize",
    "-ffp-contract=fast",
    "-fPIC",
    "-pthread",
    "-fvisibility=hidden",
    "-w",
)
# With all of -O2, g++ takes half as long again as with these, and most kernels run no faster.
_FAST_COMPILE = (
    "-O1",
    "-falign-loops",
    "-fcaller-saves",
    "-fexpensive-optimizations",
    "-finline-functions",
    "-finline-small-functions",
    "-fipa-ra",
    "-fipa-sra",
    "-foptimize-sibling-calls",
    "-fpeephole2",
    "-freorder-blocks-algorithm=stc",
)

_HOW_TO_INSTALL = (
    "install g++ or clang++, or ksc's extra `compiler` (`pip install ziglang`), or set CXX to one"
)
_NAMES_OF_ZIG = "zig", "ziglang", "python-zig"
_OUT_OF_MEMORY = ("out of memory", "memory exhausted", "Killed", "Cannot allocate memory")
_OUT_OF_DISK = ("No space left on device", "Disk quota exceeded", "File too large", "File size")


class Rejected(CompilerBug):
    """The compiler refused its input. `log` holds its words, which the message only points to."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


@dataclass(frozen=True)
class Toolchain:
    command: tuple[str, ...]
    flags: tuple[str, ...]

    @staticmethod
    def find(compiler: str | None = None, target: Sequence[str] = platform.NATIVE) -> Toolchain:
        """`compiler`, or else `CXX`. `KSC_CXXFLAGS` come last, so they override the target."""
        named = [compiler] if compiler else _words("CXX")
        for program, *rest in [named] if named else _usual_compilers():
            if path := shutil.which(program):
                is_zig = any(Path(word).name in _NAMES_OF_ZIG for word in (program, *rest))
                flags = (*FLAGS, *target, *_words("KSC_CXXFLAGS"))
                return (Zig if is_zig else Toolchain)((str(Path(path).absolute()), *rest), flags)
        missing = f"the C++ compiler {named[0]!r} was not" if named else "no C++ compiler was"
        raise CompileError(f"{missing} found: {_HOW_TO_INSTALL}")

    @cached_property
    def fingerprint(self) -> str:
        """All that decides what this toolchain makes of a text. No process is started for it."""
        programs = [Path(path).stat() for path in filter(None, map(shutil.which, self.command))]
        versions = [(status.st_size, status.st_mtime_ns) for status in programs]
        search = [os.environ.get(name) for name in ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")]
        flags = self.flags, _FAST_COMPILE, platform.LINK_OPTIONS, search
        return disk.digest(self.command, flags, versions, platform.identity(), _headers())

    def vector_bytes(self) -> int:
        """The width of the target's vectors."""
        macros = _predefined(self)
        return 64 if "__AVX512F__" in macros else 32 if "__AVX2__" in macros else 16

    def link(self, arguments: Sequence[str | Path], folder: Path) -> None:
        self.run([*self.flags, *arguments, "-lm", *self.link_options()], folder)

    def link_options(self) -> list[str]:
        return _link_options(self)

    def compile_flags(self, *, blas: bool = False, fast_compile: bool = False) -> list[str]:
        flags = list(self.flags)
        if "__clang__" in _predefined(self):
            flags.append(f"-fbracket-depth={4 * MAX_NESTING}")
        elif fast_compile:
            flags[len(FLAGS) : len(FLAGS)] = _FAST_COMPILE  # the user's come later, and override
        return [*flags, f"-I{CPP_RUNTIME}", *(["-DKS_BLAS"] if blas else [])]

    def run(self, arguments: Sequence[str | Path], folder: Path) -> str:
        """Runs the compiler in a temporary folder, and returns what it prints."""
        with forks.postponed():  # a child would keep the pipes open, and we wait for them to close
            import subprocess

            scratch = dict.fromkeys(["TMPDIR", "ZIG_LOCAL_CACHE_DIR"], str(folder))
            try:
                process = subprocess.Popen(
                    self._command_line(arguments),
                    cwd=folder,
                    env=os.environ | scratch | {"LC_ALL": "C"},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    encoding="utf-8",
                    errors="replace",
                )
            except OSError as error:
                raise CompileError(f"cannot run {self.command[0]}: {error.strerror}") from None
        with process:
            try:
                printed, log = process.communicate()
            finally:
                process.kill()  # after Ctrl-C
        if process.returncode:
            raise self._explain(process.returncode, log, folder)
        return printed

    def _command_line(self, arguments: Sequence[str | Path]) -> list[str | Path]:
        return [*self.command, "-pipe", *arguments]

    def _explain(self, status: int, log: str, folder: Path) -> Exception:
        compiler = self.command[0]
        if cause := next((cause for cause in _OUT_OF_DISK if cause in log), None):
            return disk.unusable(cause)
        if status < 0 or any(cause in log for cause in _OUT_OF_MEMORY):
            return CompileError(f"{compiler} was killed, or ran out of memory")
        inputs = [path.read_text(errors="replace") for path in sorted(folder.glob("*.cpp"))]
        report = disk.write_plain(f"{disk.digest(log)}.log", "\n".join([log, *inputs]).encode())
        return Rejected(f"{compiler} failed. Its report is in {report}", log)


class Zig(Toolchain):
    """Clang as the package `ziglang` has it. It builds its own libraries when it first links them,
    for each processor and level of optimisation, so all links ask for the same ones."""

    def compile_flags(self, *, blas: bool = False, fast_compile: bool = False) -> list[str]:
        without = [] if platform.vector_maths() else ["-DKS_NO_LIBMVEC"]
        return [*super().compile_flags(blas=blas), *without]

    def link(self, arguments: Sequence[str | Path], folder: Path) -> None:
        """Its C++ library takes a minute to build, and most code needs only exceptions of it."""
        words = ["-O2", "-pthread", *arguments, "-lm", *platform.vector_maths()]
        if borrowed := platform.exception_handling():
            with suppress(Rejected):
                as_c = replace(self, command=(*self.command[:-1], "cc"))
                as_c.run([*words, *borrowed, "-Wl,-z,defs"], folder)
                return
        self.run(words, folder)

    def link_options(self) -> list[str]:
        return []

    def _command_line(self, arguments: Sequence[str | Path]) -> list[str | Path]:
        """Its defaults are not Clang's, and it spells a processor's name with underscores."""
        words = ["-mcpu=baseline", "-g0", "-fno-sanitize=undefined", *map(str, arguments)]
        spelt = (f"-mcpu={w[7:].replace('-', '_')}" if w[:7] == "-march=" else w for w in words)
        return [*self.command, *spelt]


def _usual_compilers() -> Iterator[list[str]]:
    yield from (["g++"], ["clang++"], ["c++"])
    if (spec := find_spec("ziglang")) and spec.origin:
        yield [str(Path(spec.origin).with_name("zig")), "c++"]


def library_flags(libraries: Iterable[str | Path]) -> list[str]:
    """A library is a name that the linker looks for, or else a file."""
    flags: list[str] = []
    for library in dict.fromkeys(libraries):
        if isinstance(library, Path):
            flags += [str(library), "-Xlinker", "-rpath", "-Xlinker", str(library.parent)]
        else:
            flags.append(f"-l{library}")
    return flags


def openblas() -> Path:
    """It has LAPACK too. Importing its package would make it global, and SciPy would bind to it."""
    spec = find_spec("scipy_openblas32")
    if not (spec and spec.origin):
        raise CompileError("BLAS is missing: `pip install scipy-openblas32`")
    return Path(spec.origin).with_name("lib") / f"libscipy_openblas{platform.LIBRARY_SUFFIX}"


def eigen_flags() -> list[str]:
    with forks.postponed():
        from importlib import metadata  # which is slow to import

    try:
        folder = metadata.distribution("cmeel-eigen").locate_file("cmeel.prefix/include/eigen3")
    except metadata.PackageNotFoundError:
        raise CompileError("Eigen is missing: `pip install cmeel-eigen`") from None
    return [f"-I{folder}"]


def _words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise CompileError(f"cannot read {variable}: {error}") from None


@cache
def _predefined(toolchain: Toolchain) -> str:
    """Also the first use of a compiler, so a failure here is the compiler's own or its flags'."""
    name = f"{toolchain.fingerprint}.macros"
    if stored := disk.read(name):
        return stored.decode()
    with disk.workspace() as folder:
        try:
            macros = toolchain.run([*toolchain.flags, "-dM", "-E", "-xc++", os.devnull], folder)
        except Rejected as error:
            macros = error.log
    if "__cplusplus" not in macros:
        lines = sorted(macros.splitlines(), key=lambda line: "error" not in line)
        said = "".join(f" ({line})" for line in lines[:1])
        raise CompileError(f"{toolchain.command[0]} does not compile C++{said}: {_HOW_TO_INSTALL}")
    disk.write(name, macros.encode())
    return macros


@cache
def _link_options(toolchain: Toolchain) -> list[str]:
    """The first of the platform's options with which it can link an empty library."""
    name = f"{toolchain.fingerprint}.link"
    if stored := disk.read(name):
        return stored.decode().split()
    with disk.workspace() as folder:
        for options in platform.LINK_OPTIONS:
            with suppress(Rejected):
                toolchain.run([*toolchain.flags, "-shared", *options.split(), "-lm"], folder)
                disk.write(name, options.encode())
                return options.split()
    return []


@cache
def _headers() -> str:
    return disk.files_digest(CPP_RUNTIME, ".h")
