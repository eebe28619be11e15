"""Programs about points, in their versions for 2 and 3 dimensions and in the general one."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ksc
from compiling import GRADIENT, staged, statements
from ksc.lang import ir
from ksc.loops.ir import For, If, walk

rng = np.random.default_rng(0)


def springs(x, cells, shapes):
    gaps = x[cells[:, 0]] - x[cells[:, 1]]
    return np.sum((np.sqrt(np.sum(gaps * gaps, axis=1)) - 1) ** 2)


def strain(x, cells, shapes):
    total = 0.0
    for e in range(len(cells)):
        f = (x[cells[e, 1:]] - x[cells[e, 0]]).T @ shapes[e]
        total += np.sum((f.T @ f - np.eye(x.shape[1])) ** 2)
    return total


def volumes(x, cells, shapes):
    edges = x[cells[:, 1:]] - x[cells[:, :1]]
    return np.sum(np.sin(np.linalg.det(edges @ shapes)))


def projected(x, cells, shapes):
    y = x @ shapes[0]
    return np.sum(np.sqrt(np.sum(y * y, axis=1)))


def mesh(d, corners=None, columns=None):
    cells = np.array([rng.permutation(9)[: corners or d + 1] for _ in range(11)])
    return rng.normal(size=(9, d)), cells, rng.normal(size=(11, d, columns or d)) / d


@cache
def compiled(function):
    return ksc.value_and_grad(function)


def assert_right(function, x, *rest):
    """The slope along a direction is the imaginary part of a tiny imaginary step."""
    value, gradient = compiled(function)(x, *rest)
    step = rng.normal(size=x.shape)
    expected = function(x + 1e-30j * step, *rest)
    assert_allclose([value, np.sum(gradient * step)], [expected.real, 1e30 * expected.imag], 1e-9)


@pytest.mark.parametrize("function", [springs, strain, volumes, projected])
def test_one_compiled_function_is_right_in_every_dimension(function):
    for d in 2, 3, 4, 5:
        assert_right(function, *mesh(d))


@pytest.mark.parametrize(("rows", "columns"), [(2, 3), (3, 2), (5, 3), (3, 5)])
def test_a_matrix_that_was_taken_for_square_need_not_be(rows, columns):
    assert_right(projected, *mesh(rows, columns=columns))


@pytest.mark.parametrize("d", [2, 3])
def test_a_version_keeps_the_errors(d):
    with pytest.raises(ValueError, match=f"has the sizes {d + 1} and {d}"):
        compiled(strain)(*mesh(d, corners=d + 2))
    x, cells, shapes = mesh(d)
    with pytest.raises(IndexError):
        compiled(strain)(x[:4], cells, shapes)


def over_points(term):
    return f"""
      (def f Float ((x : Tensor 2 Float) (m : Tensor 3 Float))
        (let ((n d) (size x))
          (sumbuild n (lam (p : Integer) {term}))))"""


SQUARES = "(sumbuild d (lam (i : Integer) (mul (index (tuple p i) x) (index (tuple p i) x))))"
FORM = """(sumbuild d (lam (i : Integer) (sumbuild d (lam (j : Integer)
            (mul (index (tuple {} i j) m) (mul (index (tuple p i) x) (index (tuple p j) x)))))))"""


@pytest.mark.parametrize("term", [f"(sqrt {SQUARES})", f"(sin {FORM.format('p')})"])
def test_a_version_has_no_loop_within_that_over_points(term):
    three = next(s for s in statements(over_points(term), "f", GRADIENT, kind=If) if s.otherwise)
    loops = [s for s in walk(three.then) if isinstance(s, For)]
    assert loops and all(loop.is_innermost for loop in loops)


@pytest.mark.parametrize(
    ("term", "has_versions"),
    [
        (f"(sqrt (add {SQUARES} 0.1))", True),
        (f"(sqrt (div {SQUARES} (to_float d)))", False),  # a mean over features
        (f"(sin {FORM.format('p')})", True),
        (f"(sin {FORM.format('0')})", False),  # the samples share the matrix
    ],
)
def test_only_geometry_pays_for_versions(term, has_versions):
    compiler, function = staged(over_points(term), "f", GRADIENT)
    compiler.procedures(function)
    assert any("geometry" in text for _, text in compiler.optimiser.facts.remarks) == has_versions


def test_a_determinant_has_its_version_although_the_product_under_it_is_not_square():
    text = """
      (def f Float (m : Tensor 3 Float)
        (let ((n rows d) (size m))
          (sumbuild n (lam (p : Integer)
            (det (build (tuple d d) (lam ((i : Integer) (j : Integer))
              (sumbuild rows (lam (k : Integer)
                (mul (index (tuple p k i) m) (index (tuple p k j) m)))))))))))"""
    compiler, function = staged(text, "f")
    block = compiler.optimiser.optimised(function, final=True).block
    versions = []
    while branch := next((x.op for x in block.bindings if isinstance(x.op, ir.If)), None):
        versions.append(branch.then)
        block = branch.otherwise
    assert len(versions) == 4  # with `rows` fixed and without, for 3 and for 2
