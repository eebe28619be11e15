"""Builds one export for other compilers, C libraries and processors, and runs it where it can.

    cd tests && python -m platforms [TARGET...]

Its values and gradients must be those of untuned code on this machine. It needs an x86-64 Linux,
the extra `compiler`, and Debian's clang, g++-aarch64-linux-gnu and qemu-user. Zig first takes some
minutes to build its libraries for each target, so the tests leave this out.
"""

import contextlib
import io
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

import ksc
from ksc.cli import main as command

HERE = Path(__file__).parent
SOURCE = (HERE.parent / "loops/kernels.ks").read_text() + (HERE / "extras.ks").read_text()
NAMES = ["mixture", "clamped", "functions", "deep", "threaded", "squared", "failing", "printing"]
SIDE = 19
MATRIX = np.random.default_rng(0).uniform(-0.9, 0.9, (SIDE, SIDE))

DRIVER = """
#include <stdio.h>
#include "model.h"

template <class Function>
void show(Function function) {{
    static const double a[] = {{{numbers}}};
    double value;
    model_floats2 slope;
    if (function({{a, {{{side}, {side}}}}}, &value, &slope)) return void(puts(model_error()));
    printf("%.17g", value);
    for (int i = 0; i < {side} * {side}; ++i) printf(" %.17g", slope.data[i]);
    puts("");
}}

int main() {{ {calls} }}
"""


class Target(NamedTuple):
    compiler: str
    runners: tuple[str, ...] = ("",)  # none, if the program is only built


TARGETS = {
    "gcc": Target("g++", ("", "qemu-x86_64 -cpu Haswell", "qemu-x86_64 -cpu Nehalem")),
    "clang": Target("clang++", ("", "qemu-x86_64 -cpu Haswell", "qemu-x86_64 -cpu Nehalem")),
    "musl": Target("zig c++ -target x86_64-linux-musl"),
    "aarch64": Target("aarch64-linux-gnu-g++ -static", ("qemu-aarch64",)),
    "macos": Target("zig c++ -target aarch64-macos", ()),
}


def expected(path):
    """For each line that the driver prints, its text or its numbers."""
    module, lines = ksc.load(path, passes="skip", threads=1), []
    for name in NAMES:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            try:
                value, slope = ksc.value_and_grad(module[name])(MATRIX)
                outcome = np.append(value, slope)
            except ksc.ExecutionError as error:
                outcome = str(error)
        lines += [*printed.getvalue().splitlines(), outcome]
    return lines


def agrees(line, wanted):
    if isinstance(wanted, str):
        return line == wanted
    got = np.array(line.split(), float)
    return np.allclose(got, wanted, rtol=0, atol=1e-10 * np.abs(wanted).max(initial=1))


def export(folder):
    (folder / "model.ks").write_text(SOURCE)
    options = ["--grad", "--threads", "2", "--emit", "cpp", "-o", str(folder / "model.cpp")]
    assert command(["build", str(folder / "model.ks"), *NAMES, *options]) == 0
    calls = " ".join(f"show(model_{name}_grad);" for name in NAMES)
    numbers = ", ".join(map(float.hex, MATRIX.flat))
    (folder / "main.cpp").write_text(DRIVER.format(numbers=numbers, side=SIDE, calls=calls))


def check(target, folder, wanted):
    """Says what was done, or raises an error."""
    compiler, *options = shlex.split(target.compiler)
    if compiler == "zig":
        compiler = Path(find_spec("ziglang").origin).with_name("zig")
    flags = (folder / "model.cpp").read_text().splitlines()[1].split()[2:-2]
    build = [compiler, *options, *flags, "-w", "model.cpp", "main.cpp", "-o", "program"]
    subprocess.run(build, cwd=folder, check=True, capture_output=True, text=True)
    for runner in target.runners:
        run = [*shlex.split(runner), "./program"]
        done = subprocess.run(run, cwd=folder, check=True, capture_output=True, text=True)
        for line, each in zip(done.stdout.splitlines(), wanted, strict=True):
            if not agrees(line, each):
                raise ValueError(f"{' '.join(run)} printed {line[:200]}, and not {each!s:.200}")
    return "right" if target.runners else "built, and not run"


def main():
    failed = False
    with TemporaryDirectory() as name:
        export(folder := Path(name))
        wanted = expected(folder / "model.ks")
        for target in sys.argv[1:] or TARGETS:
            try:
                outcome = check(TARGETS[target], folder, wanted)
            except (OSError, ValueError, subprocess.CalledProcessError) as error:
                outcome, failed = f"FAILED: {error}\n{getattr(error, 'stderr', '')}", True
            print(f"{target}: {outcome}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
