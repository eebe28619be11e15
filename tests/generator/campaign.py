"""Checks a block of seeds, and shrinks the programs that show a fault."""

import gc
import hashlib
import os
import signal
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from multiprocessing import get_context
from unittest import mock

from generator.cases import Case
from generator.native import check_native
from generator.passes import Subject, WatchedCompiler
from generator.properties import check_derivatives, check_printing
from generator.shrinking import shrunk
from generator.trials import Fault, Unsuitable

VERIFIERS, DERIVATIVES, PRINTING = 8, 12, 100  # one case in so many is checked for each
_PATIENCE = 30  # CPU seconds, for one case


@dataclass
class Report:
    """What became of some seeds. It is kept as JSON."""

    seeds: list  # the first, and the one after the last
    build: str | None
    tally: Counter = field(default_factory=Counter)
    digests: list = field(default_factory=list)  # of the programs that passed
    faults: list = field(default_factory=list)  # the seed, the kind, and the details


@contextmanager
def workers(count):
    """A pool of processes. Collecting garbage is slow, so they end now and then instead."""
    sys.setrecursionlimit(20_000)
    with tempfile.TemporaryDirectory(prefix="ksc-generator-") as cache:
        os.environ["KSC_CACHE_DIR"] = cache
        WatchedCompiler([Case.of(0)])  # reads the prelude, once for them all
        with get_context("fork").Pool(count, gc.disable, maxtasksperchild=10) as pool:
            yield pool


def check_block(seeds, build=None):
    """The seeds share a target. `build` is the one of `native.BUILDS` to run them as, if any."""
    report = Report([seeds.start, seeds.stop], build)
    with _timed(report.tally, "interpreting"):
        subjects, faults = interpreted(list(map(Case.of, seeds)), build, report.tally)
    if build and subjects:
        with _timed(report.tally, "C++"):
            faults |= check_native(subjects, build)
        report.tally[f"compiled: {build}"] += sum(s.case.seed not in faults for s in subjects)
    report.digests = [_digest(subject.case.program) for subject in subjects]
    report.faults = [[seed, fault.kind, fault.detail[:3000]] for seed, fault in faults.items()]
    return report


def interpreted(cases, build, tally):
    """The subjects that pass, and the fault of each that does not, by its seed."""
    subjects, faults, compiler = [], {}, None
    for k, case in enumerate(cases):
        try:
            compiler = compiler or _compiler_for(cases[k:])
            with _deadline():
                subject = Subject(case, compiler)
                tally.update(_check(subject, native=bool(build)))
            subjects.append(subject)
        except Unsuitable as reason:
            tally[f"set aside: {reason}"] += 1
        except Fault as fault:
            faults[case.seed], compiler = fault, None  # its tables may be half made
        if compiler and k + 1 < len(cases) and cases[k + 1].program.name not in compiler.named:
            compiler = None
    return subjects, faults


def _compiler_for(cases):
    """For them all, or for the first alone if some do not load."""
    try:
        return WatchedCompiler(cases)
    except Fault:
        return WatchedCompiler(cases[:1])


def _check(subject, *, native):
    """Gives what there is to count."""
    case = subject.case
    verifies = case.one_in(VERIFIERS, "verifiers")
    with mock.patch.dict(os.environ, KSC_VERIFY="1" if verifies else ""):
        done = [f"changed by: {name}" for name in subject.check(native=native)]
    done += ["also checked: the verifiers"] * verifies
    updates = "(update" in case.program.text  # what they overwrite, reverse mode must restore
    done += ["also checked: updates"] * updates
    if case.mode and (updates or case.one_in(DERIVATIVES, "derivatives")):
        check_derivatives(subject)
        done.append("also checked: derivatives")
    if case.one_in(PRINTING, "printing"):
        check_printing(subject)
        done.append("also checked: printing")
    done += ["also checked: long sizes"] * (len(subject.trials) > 2)
    if any(trial.failure for trial in subject.trials):
        done.append("also checked: a run-time error")
    mode = " of ".join(reversed(case.mode)) or "the function"
    return [*done, f"interpreted: {mode}", f"dtype: {case.options.dtype}"]


def fault_of(case, build=None):
    subjects, faults = interpreted([case], build, Counter())
    return (check_native(subjects, build) if build and subjects else faults).get(case.seed)


def described(case, kind, detail):
    return f"; seed {case.seed}: {kind}\n; in {case.description}\n{case.program.text}{detail}\n"


def shrunk_case(case, kind, detail, build):
    """A smaller case with the same kind of fault, as the arguments of `described`."""
    smallest = [case, kind, detail]
    build = build if kind.startswith("C++") else None

    def persists(candidate):
        if (found := fault_of(candidate, build)) and found.kind == kind:
            smallest[:] = candidate, kind, found.detail[:3000]
        return smallest[0] is candidate

    any(persists(replace(case, mode=case.mode[:order])) for order in range(len(case.mode)))
    case, attempts = smallest[0], 30 if build else 300
    shrunk(case.program, lambda program: persists(replace(case, program=program)), attempts)
    return smallest


def _digest(program):
    text = program.text.replace(program.name, "f")
    return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()


@contextmanager
def _deadline():
    def expire(*_):
        raise TimeoutError(f"it has run for {_PATIENCE} seconds")

    usual = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, _PATIENCE)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, usual)


@contextmanager
def _timed(tally, activity):
    def seconds():
        return sum(os.times()[:4])

    start = seconds()
    yield
    tally[f"CPU seconds: {activity}"] += seconds() - start
