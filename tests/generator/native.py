"""Builds the C++ of many programs as one unit, and judges what each of them gives."""

import io
import os
import pickle
import re
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from generator.trials import Fault
from ksc.backends.cpp.translation import definitions_of, main_function, namespace, preamble
from ksc.backends.toolchain import building
from ksc.backends.toolchain.compiler import Rejected, Toolchain

HERE = Path(__file__).parent
_PATIENCE = 300  # seconds, for all the calls of a unit

_DISPATCH = """
// The first argument says which program to run.
extern "C" int ks_call(const char* words, void** pointers, void* results) {{
    static constexpr bool recursive[] = {{{recursive}}};
    auto main = [](ks::Context& ctx, ks::Reader& in, ks::Writer& out) {{
        static constexpr ks::Main* mains[] = {{{mains}}};
        mains[in.read<ks::Integer>()](ctx, in, out);
    }};
    auto number = *(const ks::Integer*)(words + sizeof(ks::Request));
    return ks::enter(main, recursive[number], words, pointers, results);
}}
"""


@dataclass(frozen=True)
class Build:
    flags: tuple = ()  # after the usual ones
    linked: tuple = ()
    header: str | None = None
    sanitizer: str | None = None  # its library, which must be loaded before Python is
    environment: dict = field(default_factory=dict)


BUILDS = {
    "quick": Build(("-Og",)),
    "long": Build(),  # a unit is long enough to get the flags of a long kernel
    "short": Build(("-O2",)),
    "address": Build(
        # A failing kernel jumps off a stack of its own, and ASan would leave that one poisoned.
        (
            "-Og",
            "-fsanitize=address,undefined",
            "-fno-sanitize-recover=all",
            "--param=asan-stack=0",
        ),
        sanitizer="libasan.so",
        environment={"ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1"},
    ),
    "thread": Build(
        ("-Og", "-fsanitize=thread"),
        linked=("-Wl,--wrap=_ZN2ks4Team3runEv",),
        header="parts_together.h",
        sanitizer="libtsan.so",
        environment={"TSAN_OPTIONS": "halt_on_error=1"},
    ),
}


def check_native(subjects, build):
    """Gives the fault of each subject that has one, by its seed."""
    name = f"C++ ({build})"
    try:
        entry = _built([subject.unit for subject in subjects], BUILDS[build])
    except Rejected as error:
        if len(subjects) == 1:
            return {subjects[0].case.seed: Fault(name, "it does not compile", error.log)}
        half = len(subjects) // 2
        faults = check_native(subjects[:half], build) | check_native(subjects[half:], build)
        if not faults:
            raise
        return faults
    pending = [
        (k, subject, trial) for k, subject in enumerate(subjects) for trial in subject.trials
    ]
    faults = {}
    while pending:
        outcomes, last_words = _run(entry, pending, BUILDS[build])
        for (_, subject, trial), found in zip(pending, outcomes, strict=False):
            try:
                trial.judge(name, found)
            except Fault as fault:
                faults.setdefault(subject.case.seed, fault)
        if pending := pending[len(outcomes) :]:
            culprit = pending[0][1]
            said = re.search(r"\w+Sanitizer: [a-zA-Z -]+?(?= on| \(|$)|runtime error", last_words)
            faults[culprit.case.seed] = Fault(name, said[0] if said else "it dies", last_words)
            pending = [call for call in pending if call[1] is not culprit]
    return faults


def _toolchain(build):
    toolchain = Toolchain.find("g++" if build.sanitizer else None)
    return replace(toolchain, flags=(*toolchain.flags, *build.flags))


def _built(units, build):
    text = preamble(units, None)
    text += "".join(namespace(unit, k) + main_function(unit, k) for k, unit in enumerate(units))
    text += _DISPATCH.format(
        recursive=", ".join(str(unit.recursive).lower() for unit in units),
        mains=", ".join(f"ks_main{k}" for k in range(len(units))),
    )
    text += (HERE / build.header).read_text() if build.header else ""
    blas = any(unit.blas for unit in units)
    definitions = sorted(set(definitions_of(units)))
    return building.build(
        _toolchain(build),
        text,
        blas=blas,
        flags=build.linked,
        definitions=definitions,
        macros=units[0].macros,
    )


def _run(entry, pending, build):
    """The outcomes of the calls until the process ended, and what it wrote as errors."""
    calls = [
        (k, subject.entry.arg_leaves, subject.results, subject.case.threads, trial.args)
        for k, subject, trial in pending
    ]
    environment = {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "OPENBLAS_NUM_THREADS": "1",
        "MALLOC_PERTURB_": "113",  # so that memory which was never written is not zero
        **build.environment,
    }
    if build.sanitizer:
        library = subprocess.check_output(["g++", f"-print-file-name={build.sanitizer}"], text=True)
        environment["LD_PRELOAD"] = f"{library.strip()} libstdc++.so.6"
    try:
        done = subprocess.run(
            [sys.executable, "-m", "generator.runner"],
            input=pickle.dumps((entry, pending[0][1].dtype, calls)),
            env=os.environ | environment,
            capture_output=True,
            timeout=_PATIENCE,
        )
        last_words = f"{done.stderr.decode(errors='replace')}\nexit status {done.returncode}"
    except subprocess.TimeoutExpired as error:
        done, last_words = error, "it did not end"
    written = done.stdout or b""
    stream, outcomes = io.BytesIO(written), []
    while stream.tell() < len(written):
        outcomes.append(pickle.load(stream))
    return outcomes, last_words
