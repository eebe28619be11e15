"""Runs every program in programs/ against the expectations in its comments."""

import re
from pathlib import Path

import pytest

from expectations import Suite, expectations

PROGRAMS = sorted((Path(__file__).parent / "programs").glob("*.ks"))
PAGES = [Path(__file__).parents[1] / "docs" / page for page in ("language.md", "prelude.md")]
DOCUMENTED = {name for page in PAGES for name in re.findall(r"\$\w+", page.read_text("utf-8"))}
ORDERS = {"interpreter": 2, "stored": 1, "cpp": 1}


@pytest.mark.parametrize("how", ORDERS)
@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_program(path, how, monkeypatch):
    monkeypatch.setenv("KSC_CXXFLAGS", "-O0")  # these units are large, and their loops short
    text = path.read_text(encoding="utf-8")
    stated, failures = expectations(text), []
    assert stated
    suite = Suite(text, how, ORDERS[how])
    if how == "stored":  # what a stored program holds must stay, so it must be documented
        assert set(re.findall(r"\((\$\w+)", suite.text)) - DOCUMENTED == set()
    for expectation in stated:
        try:
            suite.check(expectation)
        except (Exception, pytest.fail.Exception) as failure:
            failures.append(f"{expectation}\n    {failure!r}")
    assert not failures, "\n".join(failures)
