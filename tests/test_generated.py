"""The compiler on random programs: a slice of what `python -m generator` checks in a long run."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from generator.campaign import described, fault_of, shrunk_case
from generator.cases import BLOCK, TARGETS, Case
from generator.seeded import SLIPS
from ksc.backends.interpreter import arrays
from ksc.loops.pipeline import LOOP_PASSES


def campaign(seeds, journal, *options):
    """Gives the tally of a run that finds no fault."""
    command = [sys.executable, "-m", "generator", seeds, "--journal", journal, *options]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    reports = map(json.loads, journal.read_text().splitlines())
    return sum((Counter(report["tally"]) for report in reports), Counter())


def test_every_pass_is_reached_and_right(tmp_path):
    count = BLOCK * len(TARGETS)
    tally = campaign(f"0:{count}", tmp_path / "journal", "--compile", "6")
    passes = ["fuse", "hoist", "tabulate", "contract", "specialise"]
    passes += [step.name for step in LOOP_PASSES]
    assert [name for name in passes if not tally[f"changed by: {name}"]] == []
    assert sum(n for key, n in tally.items() if key.startswith("interpreted")) > 0.97 * count
    assert tally["compiled: quick"] + tally["compiled: short"] > 0.95 * 2 * BLOCK
    assert tally["also checked: a run-time error"] > 5


@pytest.mark.parametrize(("build", "seeds"), [("address", "550:562"), ("thread", "600:612")])
def test_sanitizers_find_nothing(tmp_path, build, seeds):
    tally = campaign(seeds, tmp_path / "journal", "--compile", "1", "--build", build)
    assert tally[f"compiled: {build}"] >= 10


def test_a_run_resumes_from_its_journal(tmp_path):
    journal = tmp_path / "journal"
    campaign("48:50", journal, "--compile", "0")
    first = journal.read_text()
    journal.write_text(first + '{"seeds": [50, 52], "bu')
    campaign("48:52", journal, "--compile", "0")
    kept, added = journal.read_text().splitlines(keepends=True)
    assert kept == first and json.loads(added)["seeds"] == [50, 52]


@pytest.mark.parametrize("name", SLIPS)
def test_each_seeded_fault_still_applies(name):
    function, code = SLIPS[name].faulty_code()
    assert code != function.__code__ and code.co_freevars == function.__code__.co_freevars


def first_fault(seeds):
    return next((case, fault) for case in map(Case.of, seeds) if (fault := fault_of(case)))


def test_a_fault_in_a_loop_pass_is_named_and_shrunk(monkeypatch):
    function, code = SLIPS["a branch drops the mask around it"].faulty_code()
    monkeypatch.setattr(function, "__code__", code)
    case, fault = first_fault(range(100))
    small, kind, detail = shrunk_case(case, fault.kind, fault.detail, None)
    assert described(small, kind, detail).startswith(f"; seed {case.seed}: widen: ")
    assert len(small.program.text) < len(case.program.text)
    monkeypatch.undo()
    assert fault_of(small) is None


def test_a_wrong_number_from_a_core_pass_is_named(monkeypatch):
    """Only the products that `contract` finds are computed by this function."""
    monkeypatch.setattr(arrays, "contract", lambda *args, real=arrays.contract: 1.001 * real(*args))
    seeds = (seed for seed in range(500) if not Case.of(seed).mode)
    assert first_fault(seeds)[1].kind == "contract: the result is wrong"
