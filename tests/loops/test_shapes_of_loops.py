"""The shape of the loops that programs become."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compiling import GRADIENT, staged, statements
from ksc.lang.prims import Prim
from ksc.lang.types import INTEGER
from ksc.loops.affine import ZERO, Affine, Reg
from ksc.loops.ir import Alloc, Check, For, Let, Load, Parallel, Product, Store, walk

ROOT = Path(__file__).parents[2]
PRODUCT = (ROOT / "benchmarks" / "programs" / "product.ks").read_text(encoding="utf-8")
KERNELS = (Path(__file__).parent / "kernels.ks").read_text(encoding="utf-8")
SCALAR = {"passes": "inline,fix(carried-shapes,fix(hoist,fuse),simplify),bounds"}

REGS = [Reg(name, INTEGER) for name in "abc"]
maps = st.recursive(
    st.sampled_from(REGS).map(Affine.of) | st.integers(-5, 5).map(Affine.of),
    lambda inner: st.builds(Affine.__add__, inner, inner) | st.builds(Affine.__mul__, inner, inner),
    max_leaves=6,
)


def over_vector(term):
    return f"(def f Float (v : Vec Float) (sumbuild (size v) (lam (i : Integer) {term})))"


@given(maps, maps, maps)
def test_equal_maps_are_equal_values(a, b, c):
    assert a * (b + c) == c * a + b * a
    assert a - a == ZERO
    assert (a * b + c).is_canonical()
    mapping = {REGS[0]: c}
    assert (a * b).substitute(mapping) == a.substitute(mapping) * b.substitute(mapping)


def test_an_index_is_folded():
    (load,) = statements(over_vector("(index (sub i i) v)"), "f", kind=Load)
    assert load.index == ZERO


def test_checks_are_proved_or_hoisted_but_never_dropped():
    assert not statements(over_vector("(index i v)"), "f", kind=Check)
    shifted = statements(over_vector("(index (add i 1) v)"), "f")
    in_loops = [s for loop in shifted if isinstance(loop, For) for s in walk(loop.body)]
    assert any(isinstance(s, Check) for s in shifted)
    assert not any(isinstance(s, Check) for s in in_loops)


def test_loops_become_one_only_if_they_walk_through_memory_as_one():
    text = """
      (def f (Tensor 2 Float) ((a : Tensor 2 Float) (v : Vec Float))
        (build (size a) (lam ((i : Integer) (j : Integer)) (mul (index (tuple i j) a) {}))))"""
    passes = SCALAR["passes"] + ",collapse"
    for factor, loops in ("2.0", 1), ("(to_float j)", 2), ("(index i v)", 2):
        assert len(statements(text.format(factor), "f", kind=For, passes=passes)) == loops


def test_a_comparison_of_counts_that_has_been_hoisted_still_lets_loops_fuse():
    text = """
      (def f Float ((a : Vec Float) (b : Vec Float) (steps : Integer))
        (sumbuild steps (lam (k : Integer)
          (let ((_ ($require (eq (size a) (size b)) "sizes differ" 0 0))
                (e (build (size a) (lam (i : Integer) (exp (mul (to_float k) (index i a)))))))
            (sumbuild (size b) (lam (i : Integer) (mul (index i e) (index i b))))))))"""
    passes = "inline,hoist,fix(fuse),simplify"
    assert not statements(text, "f", kind=Alloc, passes=passes)


@pytest.mark.parametrize(
    ("angle", "axes"),
    [
        ("(index k v)", [1]),
        ("(index (tuple k j) a)", [2]),
        ("(mul (index j v) (index k v))", []),  # that would be larger than any argument
        ("(mul (to_float (add i j)) (index k v))", []),
        ("(add (exp (index k v)) (f v a (add i k)))", []),  # each level would keep its own
    ],
)
def test_what_each_step_would_compute_again_is_tabulated(angle, axes):
    text = f"""
      (def f Float ((v : Vec Float) (a : Tensor 2 Float) (n : Integer))
        (sumbuild n (lam (i : Integer) (sumbuild n (lam (j : Integer) (sumbuild n (lam (k : Integer)
          (tanh (mul (to_float (add i j)) (sin {angle}))))))))))"""
    tables = statements(text, "f", kind=Alloc, passes="inline,fix(hoist,tabulate)")
    assert [len(table.extents) for table in tables] == axes


@pytest.mark.parametrize(("formulas", "tables"), [(8, 8), (9, 0)])
def test_a_loop_keeps_only_a_few_tables(formulas, tables):
    term = "(to_float i)"
    for k in range(formulas):
        term = f"(sin (mul {term} (div (index j v) {k + 3}.0)))"
    text = over_vector(f"(sumbuild (size v) (lam (j : Integer) {term}))")
    assert len(statements(text, "f", kind=Alloc, passes="inline,fix(tabulate)")) == tables


def test_both_spellings_of_a_product_are_one_nest_with_no_temporary():
    def nest(name):
        found = statements(PRODUCT, name, kind=Alloc | For | Load | Store, **SCALAR)
        return [type(statement) for statement in found]

    assert nest("fused") == nest("composed") == [Alloc, For, For, For, Load, Load, Store]


@pytest.mark.parametrize("name", ["fused", "composed"])
@pytest.mark.parametrize(
    ("passes", "method"), [("default", "$contract_by_blas"), ("loops", "$contract")]
)
def test_the_pipeline_picks_a_products_lowering(name, passes, method):
    found = statements(PRODUCT, name, passes=passes)
    assert sum(isinstance(s, Let) and s.op.name == method for s in found) == 1
    assert sum(isinstance(s, Alloc) for s in found) == 1


def test_a_products_gradient_is_made_of_products():
    found = statements(KERNELS, "products", GRADIENT)
    whole = [s for s in found if isinstance(s, Let) and s.op.prim is Prim.CONTRACT]
    assert len(whole) + sum(isinstance(s, Product) for s in found) >= 4


def test_a_mixtures_points_get_the_lanes_and_the_threads_and_no_tape_outlives_them():
    gmm = (ROOT / "examples" / "gradbench" / "gmm.ks").read_text(encoding="utf-8")
    wrt_all = type(GRADIENT)(type(GRADIENT.wrt)((0, 1, 2, 3), True), False)
    found = statements(gmm, "log_likelihood", wrt_all, threaded=True, vector_bytes=64)
    _, points = [s for s in found if isinstance(s, Parallel) and s.buffers]  # long rows, and short
    assert {loop.step for loop in points.body if isinstance(loop, For)} == {32, 8}
    assert not any(points.stop in s.extents for s in found if isinstance(s, Alloc))


@pytest.mark.parametrize("name", ["periodic", "clamped", "padded"])
def test_a_stencils_interior_neither_gathers_nor_checks(name):
    loops = statements(KERNELS, name, GRADIENT, kind=For, vector_bytes=64)
    interiors = [loop for loop in loops if loop.step > 8 and loop.start != ZERO]
    assert interiors
    for statement in (s for loop in interiors for s in walk(loop.body)):
        assert not isinstance(statement, Check)
        if isinstance(statement, Load | Store) and statement.lanes:
            assert statement.lanes.stride.constant == 1


def test_tail_recursion_that_counts_is_a_counted_loop():
    assert all(loop.count for loop in statements(KERNELS, "counting", GRADIENT, kind=For))


def test_a_tape_becomes_the_gradient():
    text = "(def f Float (v : Vec Float) (logsumexp v))"
    assert len(statements(text, "f", GRADIENT, kind=Alloc)) == 1


def test_branches_on_one_condition_share_their_work():
    text = "(def f Float (x : Float) (mul (if (gt x 0.0) (sin x) 1.0) (if (gt x 0.0) (sin x) x)))"
    assert [let.op.name for let in statements(text, "f", kind=Let)].count("sin") == 1


def test_a_nest_is_tiled_in_both_dimensions():
    compiler, function = staged(KERNELS, "tiled", GRADIENT)
    compiler.procedures(function)
    assert any(re.search("tiled by 5 x 5", text) for _, text in compiler.optimiser.facts.remarks)


def test_a_triangular_product_within_the_lanes_takes_two_rows_at_a_time():
    loops = statements(KERNELS, "triangles", kind=For, vector_bytes=64)
    assert any(loop.step == 2 for loop in loops)


@pytest.mark.parametrize(("name", "adds"), [("by_columns", False), ("but_last_column", True)])
def test_a_gradient_is_cleared_only_if_a_nest_leaves_some_of_it_out(name, adds):
    assert any(s.accumulate for s in statements(KERNELS, name, GRADIENT, kind=Store)) == adds


def test_the_leaves_of_a_recursion_are_not_calls():
    def loads(passes):
        return len(statements(KERNELS, "halves", kind=Load, passes=passes))

    assert (loads("inline,simplify"), loads("inline,simplify,peel")) == (1, 3)
