"""Compares random functions with CPython. For a long run:

python tests/python/differential.py 20000 [--start SEED] [--backend cpp] [--slopes]
"""

import argparse
import ast
import copy
import gc
import linecache
import os
import resource
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from agreeing import assert_same, floats, in_python, jit, moved, slope_agrees
from authoring import Author, arguments, source

import ksc

BATCH = 200


class CopiesFirst(ast.NodeTransformer):
    """NumPy copies one vector to another in turn, even where they cross, as a row and a column do.

    It may then read what it has just written, which ksc never does.
    """

    def visit_Assign(self, node):
        if isinstance(node.targets[0], ast.Subscript):
            node.value = ast.UnaryOp(ast.UAdd(), node.value)
        return node


def defined(lines, *, copies=False):
    text = source(lines)
    text = ast.unparse(CopiesFirst().visit(ast.parse(text))) if copies else text
    name, scope = f"<generated {hash(text)}>", {"__name__": "generated"}
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    exec(compile(text, name, "exec"), scope)
    return scope["main"]


@contextmanager
def little_memory():
    """A function may lengthen a list for as long as it loops over it."""
    limits = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**28, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


@little_memory()
def expected(function, args):
    """Python's value and arguments; or None, if it fails, is huge, or rounding decides it."""
    found = []
    for scale in 1, 1 + 1e-13, 1 - 1e-13:
        given = [x * scale if floats(x).size else copy.copy(x) for x in args]
        try:
            found.append((in_python(function, given, {}), given))
            assert floats(found[-1]).size < 2000
            assert_same(found[-1], found[0], exact_types=False)
        except Exception:
            return None
    return found[0] if np.all(abs(floats(found[0])) < 1e6) else None


def outcome(lines, seed, backend="interpreter", slopes=False):
    """Raises an exception if ksc gives another answer than Python."""
    function, args = defined(lines), list(copy.deepcopy(arguments(seed)))
    if not (want := expected(function, args)):
        return "skipped"
    ours = copy.deepcopy(args)
    try:
        got = jit(function, backend)(*ours)
    except ksc.CompileError as error:
        assert error.file == function.__code__.co_filename and "may or may not be" in str(error), (
            error
        )
        return "refused"
    try:
        assert_same((got, ours), want, exact_types=False)
    except AssertionError:
        assert_same((got, ours), expected(defined(lines, copies=True), args), exact_types=False)
        return "crossed"
    # An int that is a float on another path comes back as a float, and has no slope.
    if slopes and floats(got).size == floats(want[0]).size and is_smooth(function, args):
        slope_agrees(function, *args, backend=backend)
    return "agreed"


def is_smooth(function, args):
    """Whether the second difference is small, along the direction that `slope_agrees` takes."""
    try:
        values = [floats(in_python(function, moved(args, h), {})) for h in (-1e-6, 0, 1e-6)]
        return np.all(abs(values[0] - 2 * values[1] + values[2]) < 1e-10)
    except Exception:
        return False


def fault(lines, seed, **options):
    try:
        outcome(lines, seed, **options)
    except SyntaxError:
        return None
    except Exception as error:
        return error
    return None


def shrunk(lines, seed, **options):
    """Drops statements, or a block's header, for as long as the same kind of fault remains."""
    kind, k = type(fault(lines, seed, **options)), 0
    while k < len(lines) - 1:
        indent = len(lines[k]) - len(lines[k].lstrip())
        end = next(
            j for j in range(k + 1, len(lines)) if not lines[j].startswith(" " * (indent + 1))
        )
        inner = [line[4:] for line in lines[k + 1 : end]]
        shorter = ([*lines[:k], *middle, *lines[end:]] for middle in ([], inner))
        better = next(
            (each for each in shorter if type(fault(each, seed, **options)) is kind), None
        )
        lines, k = (better, 0) if better else (lines, k + 1)
    return lines


def summary(error):
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{' '.join(str(error).split())[:300]} (at {Path(place.filename).name}:{place.lineno})"


def run(seeds, **options):
    """A batch has a process of its own, which is cheaper than collecting its garbage."""
    gc.disable()
    tally = Counter()
    for seed in seeds:
        lines = Author(seed).lines()
        try:
            tally[outcome(lines, seed, **options)] += 1
        except Exception:
            gc.enable()
            tally["FAILED"] += 1
            lines = shrunk(lines, seed, **options)
            error = fault(lines, seed, **options)
            title = f"seed {seed}: {type(error).__name__}: {summary(error)}"
            print(title, *lines, sep="\n    ", flush=True)
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--backend", default="interpreter")
    parser.add_argument("--slopes", action="store_true", help="check gradients too")
    options = vars(parser.parse_args())
    start, count, tally = options.pop("start"), options.pop("count"), Counter()
    os.environ["KSC_VERIFY"] = "1"
    seeds = range(start, start + count)
    for k in range(0, count, BATCH):
        with tempfile.TemporaryDirectory() as os.environ["KSC_CACHE_DIR"]:
            fault(Author(0).lines(), 0)  # so that each process has the imports and the prelude
            with ProcessPoolExecutor(1, get_context("fork")) as pool:
                tally += pool.submit(run, seeds[k : k + BATCH], **options).result()
        print(f"to seed {seeds[: k + BATCH][-1]}: {dict(tally)}", flush=True)
    sys.exit(bool(tally["FAILED"]))


if __name__ == "__main__":
    main()
