"""Runs the examples of the README and of every page in docs/.

A page's blocks run in order, in one fresh folder that also holds `examples` and `benchmarks`:

    ```lisp title="model.ks"    any block with a title is written to that file
    ```lisp                     a whole program, which must load
    ```python                   runs, as a notebook's cell; the page's blocks share their variables
    ```pycon                    runs as a doctest
    ```console                  each "$ command" runs, and must print what follows it

In expected output, `...` stands for any text. Blocks of other kinds, such as `sh`, do not run.
"""

import doctest
import linecache
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import ksc

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_cell(text, variables, name):
    """ksc reads a function's source, which a notebook keeps in `linecache`."""
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    exec(compile(text, name, "exec"), variables)


def run_session(text, variables, name):
    test = doctest.DocTestParser().get_doctest(text, variables, name, name, 0)
    report = []
    results = doctest.DocTestRunner(optionflags=FLAGS).run(
        test, out=report.append, clear_globs=False
    )
    assert results.attempted and not results.failed, "".join(report)
    variables.update(test.globs)


def run_commands(text):
    commands = COMMAND.findall(text)
    assert commands, "a console block needs a line that starts with $"
    for command, expected in commands:
        done = subprocess.run(
            command, shell=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        assert expected or done.returncode == 0, f"{command}\n{done.stdout}"
        matches = doctest.OutputChecker().check_output(expected, done.stdout, FLAGS)
        assert matches, f"{command}\n{done.stdout}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    for folder in "examples", "benchmarks":
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.syspath_prepend(tmp_path)
    whole = page.read_text(encoding="utf-8")
    for extra in re.findall(r"import (torch|jax|dask|IPython|numba)\b", whole):
        pytest.importorskip(extra)
    variables = {"__name__": "__main__"}
    for number, (kind, title, text) in enumerate(BLOCK.findall(whole)):
        if title:
            Path(title).write_text(text, encoding="utf-8")
            sys.modules.pop(title.removesuffix(".py"), None)  # another page's
        elif kind == "lisp":
            ksc.loads(text)
        elif kind == "python":
            run_cell(text, variables, f"{page.name}#{number}")
        elif kind == "pycon":
            run_session(text, variables, f"{page.name}#{number}")
        elif kind == "console":
            run_commands(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
