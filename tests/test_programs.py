"""Runs every program in programs/ against the expectations in its comments."""

from pathlib import Path

import pytest

from expectations import Suite, expectations

PROGRAMS = sorted((Path(__file__).parent / "programs").glob("*.ks"))
ORDERS = {"interpreter": 2, "stored": 1, "cpp": 1}


@pytest.mark.parametrize("how", ORDERS)
@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_program(path, how):
    text = path.read_text(encoding="utf-8")
    stated, failures = expectations(text), []
    assert stated
    suite = Suite(text, how, ORDERS[how])
    for expectation in stated:
        try:
            suite.check(expectation)
        except (Exception, pytest.fail.Exception) as failure:
            failures.append(f"{expectation}\n    {failure!r}")
    assert not failures, "\n".join(failures)
