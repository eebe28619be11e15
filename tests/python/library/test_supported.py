"""The manual's list of functions, and what must hold of everything in it."""

import ast
from pathlib import Path

import numpy as np
import pytest
import supported
from agreeing import jit, refusal

import ksc

PACKAGES = "numpy", "scipy", "math"
SECTIONS = dict(supported.members())
FUNCTIONS = [(title, name, f) for title, each in SECTIONS.items() for name, f in each.items()]


def test_the_page_is_current():
    text = supported.PAGE.read_text(encoding="utf-8")
    if supported.VERSION not in text:
        pytest.skip("the page lists the functions of another version of NumPy")
    assert text == supported.page(), "run `python docs/supported.py`"


def _mentions(path):
    """The names of all the attributes in a file, and what it takes from NumPy, SciPy and `math`."""
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    scope = {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            line = ast.unparse(node)
            if line.split()[1].startswith(PACKAGES):
                exec(line, scope)

    def meaning(node):
        if isinstance(node, ast.Attribute):
            return getattr(meaning(node.value), node.attr, None)
        return scope.get(node.id) if isinstance(node, ast.Name) else None

    return {node.attr for node in nodes if isinstance(node, ast.Attribute)}, map(meaning, nodes)


def test_every_function_has_a_case():
    """Each ufunc of NumPy's has cases made for it. Any other must be named by a test."""
    methods, tested = set(), set()
    for path in Path(__file__).parents[1].rglob("*.py"):
        attributes, objects = _mentions(path)
        methods |= attributes
        tested |= set(map(id, objects))
    tested |= {
        id(f) for title, name, f in FUNCTIONS if title in supported.CLASSES and name in methods
    }
    tested |= {id(f) for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature}
    untested = [
        f"{title}.{name}"
        for title, name, f in FUNCTIONS
        if title.startswith(PACKAGES) and id(f) not in tested
        if not isinstance(f, type) and (supported.rule_of(f) or not callable(f))
    ]
    assert not untested, " ".join(untested)


def _names(function):
    found = supported.parameters(function) or []
    return [p.name for p in found if p.kind <= p.POSITIONAL_OR_KEYWORD]


def test_parameters_are_in_the_originals_order():
    """A rule that left out one in the middle would take an argument for another."""
    wrong = []
    for title, name, function in FUNCTIONS:
        if title.startswith(("numpy", "scipy")) and not isinstance(function, type):
            theirs, ours = _names(function), _names(supported.rule_of(function))
            moved = [each for k, each in enumerate(ours) if each in theirs[:k] + theirs[k + 1 :]]
            wrong += [f"{title}.{name}: {each}" for each in moved]
    assert wrong == []


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda x: np.unique(x, axis=0), "Leave that out"),
        (lambda x: np.pad(x, 1, "reflect", reflect_type="odd"), "Leave that out"),
        (lambda x: np.histogram(x, "auto"), "Give their number"),
        (lambda x: np.r_["0,2", x, x], "Use np.concatenate"),
        (lambda x: x.view(np.int64), "Use `astype`"),
    ],
)
def test_what_is_missing_is_refused_with_a_way_round(function, advice):
    assert advice in refusal(function, np.ones(3))


def test_a_rank_that_only_the_data_decides_is_refused():
    squeezed = jit(lambda x: np.squeeze(x[x > 0]))
    assert squeezed(np.array([1.0, 2.0])).shape == (2,)
    with pytest.raises(ksc.ExecutionError, match="give `axis`"):
        squeezed(np.array([1.0, -2.0]))


def test_a_float_has_a_slope_where_an_int_was_a_constant():
    def scaled(x, k):
        return x.sum(k).sum() if isinstance(k, int) else (k * x).sum()

    gradient = ksc.grad(jit(scaled), wrt=(0, 1))
    gradient(np.ones((2, 3)), 1)
    assert gradient(np.ones((2, 3)), 2.0)[1] == 6
