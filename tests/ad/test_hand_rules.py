"""Every route to a derivative honours the same hand-written rules, at every order."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ksc
from ksc.cli import main

pytestmark = pytest.mark.filterwarnings("error:.*cannot be transposed")


def loads(text):
    return ksc.loads(text, backend="interpreter")


# A cube whose body has no slope at all, so that only a rule can give one.
BODY = "(let (c (stop_gradient x)) (mul c (mul c c)))"
SLOPE = "(div (mul 3.0 (cube x)) x)"
CUBE = f"(def cube Float (x : Float) {BODY})"
EDEF = '(edef cube Float Float (python "test_hand_rules:cube"))'
RULE = "(def [{} cube] Float ((x : Float) (d : Float)) (mul d " + SLOPE + "))"
PASSES = f"""
(def [suffwdpass cube] (Tuple Float (Tuple Float Float)) (x : Float)
  (let (y {BODY}) (tuple y (tuple x (mul 3.0 y)))))
(def [sufrevpass [cube Float]] Float ((d : Float) (bog : Tuple Float Float))
  (let ((x thrice) bog) (div (mul d thrice) x)))
"""
DEFINITIONS = {
    "fwd": CUBE + RULE.format("fwd"),
    "rev": CUBE + RULE.format("rev"),
    "sufrev": CUBE + RULE.format("sufrev"),
    "guarded": CUBE + RULE.format("rev").replace("(mul d ", "(if (eq d 0.0) 0.0 (mul d ") + ")",
    "passes": CUBE + PASSES,
    "edef fwd": EDEF + RULE.format("fwd"),
    "edef rev": EDEF + RULE.format("rev"),
}
CALLERS = """
(def cubes (Vec Float) (v : Vec Float) (map (lam (x : Float) (cube x)) v))
(def f Float (v : Vec Float) (dot (cubes v) (cubes v)))
(def nest Float ((x : Float) (n : Integer)) (if (eq n 0) (cube x) (mul 2.0 (nest x (sub n 1)))))
(def by_passes (Vec Float) (v : Vec Float)
  ([sufrevpass [f (Vec Float)]] 1.0 (get$2$2 ([suffwdpass f] v))))
(def by_fwd Float (x : Float) ([fwd cube] x 1.0))
(def by_rev Float (x : Float) ([rev cube] x 1.0))
(def second (Vec Float) (x : Float)
  (Vec_init ([fwd by_fwd] x 1.0) ([fwd by_rev] x 1.0) ([rev by_fwd] x 1.0) ([rev by_rev] x 1.0)))
"""


def cube(x):
    return x**3


@pytest.mark.parametrize("size", [1, 3])  # a Jacobian picks its mode by size
@pytest.mark.parametrize("kind", DEFINITIONS)
def test_one_rule_serves_every_route(kind, size):
    m = loads(DEFINITIONS[kind] + CALLERS)
    v, ones = np.arange(2.0, 2 + size), np.ones(size)
    assert_allclose(ksc.jacobian(m.cubes)(v), np.diag(3 * v**2))
    assert_allclose(ksc.grad(m.f)(v), 6 * v**5)
    assert_allclose(m.by_passes(v), 6 * v**5)
    assert_allclose(ksc.vjp(m.cubes, v)[1](ones)[0], 3 * v**2)
    assert_allclose(ksc.jvp(m.cubes, (v,), (ones,))[1], 3 * v**2)
    assert_allclose(ksc.hvp(m.f)(v, ones), 30 * v**4)
    assert_allclose(ksc.hessian(m.f)(v), np.diag(30 * v**4))
    assert_allclose(ksc.jacobian(m.by_passes)(v), np.diag(30 * v**4))
    assert_allclose(ksc.hvp(m.nest)(2.0, 1.0, 2), 48)
    assert_allclose(m.second(2.0), [12] * 4)
    assert_allclose(ksc.jacobian(m.second)(2.0), [6] * 4)


@pytest.mark.parametrize("kind", ["fwd", "rev", "passes"])
def test_a_stored_gradient_keeps_the_rule(kind, tmp_path, capsys):
    (path := tmp_path / "m.ks").write_text(DEFINITIONS[kind] + CALLERS)
    assert main(["diff", str(path), "f", "--mode", "rev"]) == 0
    m = loads(capsys.readouterr().out + "(def g (Vec Float) (v : Vec Float) ([rev f] v 1.0))")
    assert_allclose(ksc.jacobian(m.g)([2.0]), [[480]])


# Running sums of squares, and a number. Only the rules have slopes.
ARRAYS = """
(def g (Tuple (Vec Float) Integer Float) ((v : Vec Float) (n : Integer) (s : Float))
  (stop_gradient (tuple (cumsum (map (lam (x : Float) (mul x x)) v)) n (mul s (index n v)))))
(def total Float ((v : Vec Float) (s : Float))
  (let ((sums n y) (g v 1 s)) (add (dot sums v) y)))
(def plain Float ((v : Vec Float) (s : Float))
  (add (dot (cumsum (map (lam (x : Float) (mul x x)) v)) v) (mul s (index 1 v))))
(def tail Float ((d : Vec Float) (i : Integer))
  (if (eq i (size d)) 0.0 (add (tail d (add i 1)) (index i d))))
"""
ARRAY_RULES = {
    "fwd": """(def [fwd g] (Tuple (Vec Float) (Tuple) Float)
       ((p : Tuple (Vec Float) Integer Float) (d : Tuple (Vec Float) (Tuple) Float))
     (let (((v n s) p) ((dv dn ds) d))
       (tuple (cumsum (map2 (lam (q : Tuple Float Float) (mul 2.0 (mul q))) v dv))
              (tuple)
              (add (mul ds (index n v)) (mul s (index n dv))))))""",
    "rev": """(def [rev g] (Tuple (Vec Float) (Tuple) Float)
       ((p : Tuple (Vec Float) Integer Float) (d : Tuple (Vec Float) (Tuple) Float))
     (let (((v n s) p) ((dsums dn dy) d))
       (tuple (ts_add (build (size v) (lam (i : Integer)
                        (mul (mul 2.0 (index i v)) (tail dsums i))))
                      (deltaVec (size v) n (mul s dy)))
              (tuple)
              (mul dy (index n v)))))""",
}


@pytest.mark.parametrize("backend", ["interpreter", "cpp"])
@pytest.mark.parametrize("kind", ARRAY_RULES)
def test_a_rule_with_loops_and_recursion_is_transposed(kind, backend):
    m, args = ksc.loads(ARRAYS + ARRAY_RULES[kind], backend=backend), (np.arange(1.0, 6), 3.0)
    found, wanted = (ksc.hvp(f) for f in (m.total, loads(ARRAYS).plain))
    direction = np.cos(args[0])
    assert_allclose(found(args[0], direction, 3.0), wanted(args[0], direction, 3.0))


def slopes(function, x):
    """In forward and in reverse mode."""
    return ksc.jvp(function, (x,), (1.0,))[1], ksc.grad(function)(x)


@pytest.mark.parametrize(
    ("rule", "slope"),
    [
        ("(max -1.0 (min d 1.0))", 1.0),
        ("(if (gt d 0.0) d 0.0)", 5.0),
        ("(mul d d)", 25.0),
        ("(add d x)", 8.0),
        ("(tanh (mul d 100.0))", 1.0),
        ("7.0", 7.0),
    ],
)
def test_a_rule_that_is_not_linear_leaves_the_other_mode_to_the_body(rule, slope):
    m = loads(f"""(def g Float (x : Float) (mul 2.0 x))
                  (def [rev g] Float ((x : Float) (d : Float)) {rule})
                  (def f Float (x : Float) (mul 5.0 (g x)))
                  (def many (Vec Float) (x : Float) (constVec 9 (f x)))""")
    assert ksc.jacobian(m.many)(3.0).tolist() == [slope] * 9
    with pytest.warns(UserWarning, match=r"\[rev \[g Float\]\]` cannot be transposed") as caught:
        assert slopes(m.f, 3.0) == (10.0, slope)
    assert [each.lineno for each in caught if each.category is UserWarning] == [2]


def test_an_edef_whose_rule_has_no_transpose_keeps_to_one_mode():
    m = loads(f"""{EDEF} (edef [rev cube] Float (Tuple Float Float) (python "operator:mul"))
                  (def many (Vec Float) (x : Float) (constVec 9 (cube x)))""")
    assert ksc.jacobian(m.many)(3.0).tolist() == [3.0] * 9
    with pytest.raises(ksc.CompileError, match="cannot be transposed: it is an edef"):
        ksc.jvp(m.many, (3.0,), (1.0,))


@pytest.mark.parametrize(
    "rule",
    [
        "(def [fwd g] Float ((x : Float) (d : Float)) (g d))",
        "(def [rev g] Float ((x : Float) (d : Float)) (g d))",
        "(def [fwd g] Float ((x : Float) (d : Float)) ([rev g] x d))",
        "(def [rev g] Float ((x : Float) (d : Float)) ([fwd g] x d))",
        "(def [rev g] Float ((x : Float) (d : Float)) ([sufrev g] x d))",
    ],
)
def test_a_rule_may_rest_on_its_own_function(rule):
    assert slopes(loads(f"(def g Float (x : Float) (mul 4.0 x)) {rule}").g, 1.0) == (4.0, 4.0)


@pytest.mark.parametrize(
    ("operator", "body", "slope"),
    [
        ("mul", "(mul x 1.0)", 10.0),
        ("mul", "(mul 0.0 x)", 100.0),
        ("mul", "(mul x x)", 110.0),
        ("add", "(add x 0.0)", 10.0),
        ("add", "(fold (lam (p : Tuple Float Float) (add p)) 0.0 (constVec 5 x))", 1111100.0),
    ],
)
def test_no_rewrite_passes_over_a_rule_for_the_preludes_arithmetic(operator, body, slope):
    m = loads(f"""(def [rev {operator}] (Tuple Float Float) ((p : Tuple Float Float) (d : Float))
                    (tuple (mul d 10.0) (mul d 100.0)))
                  (def f Float (x : Float) {body})""")
    assert slopes(m.f, 3.0) == (slope, slope)


SHARING = """
(def f Float (x : Float) (mul (sin x) x))
(def g Float ((x : Float) (unused : Float)) (exp x))
"""


@pytest.mark.parametrize("backend", ["interpreter", "cpp"])
@pytest.mark.parametrize(
    "rules",
    [
        "(def [rev dup$2] Float ((x : Float) (d : Tuple Float Float)) (mul 2.0 (add d)))",
        "(def [fwd dup$2] (Tuple Float Float) ((x : Float) (d : Float))"
        "  (let (twice (mul 2.0 d)) (tuple twice twice)))",
        "(def [suffwdpass dup$2] (Tuple (Tuple Float Float) Float) (x : Float)"
        "  (tuple (tuple x x) 2.0))"
        "(def [sufrevpass [dup$2 Float]] Float ((d : Tuple Float Float) (k : Float))"
        "  (mul k (add d)))",
    ],
)
def test_a_rule_for_dup_is_how_cotangents_are_added(rules, backend):
    found = slopes(ksc.loads(SHARING + rules, backend=backend).f, 1.0)
    assert_allclose(found, 2 * (np.sin(1) + np.cos(1)))


@pytest.mark.parametrize(
    "rules",
    [
        "(def [sufrevpass [dup$2 Float]] Float ((d : Tuple Float Float) (bog : Tuple)) 9.0)",
        "(def [shape dup$2] (Tuple) (x : Float) (tuple))",
        "(def [rev dup$2] Float ((x : Float) (d : Tuple Float Float)) ([sufrev dup$2] x d))",
        "(def [rev dup$2] Float ((x : Float) (d : Tuple Float Float))"
        "  ([sufrevpass [dup$2 Float]] d (get$2$2 ([suffwdpass dup$2] x))))",
    ],
    ids=["one pass", "shape", "on sufrev", "on the passes"],
)
def test_the_body_of_dup_is_reversed_as_a_sum(rules):
    assert_allclose(slopes(loads(SHARING + rules).f, 1.0), np.sin(1) + np.cos(1))


def test_a_rule_for_dup_that_is_not_linear_leaves_the_other_mode_alone():
    f = loads(SHARING + "(def [rev dup$2] Float ((x : Float) (d : Tuple Float Float)) (max d))").f
    assert_allclose(ksc.grad(f)(1.0), np.sin(1))
    with pytest.warns(UserWarning, match="cannot be transposed"):
        assert_allclose(ksc.jvp(f, (1.0,), (1.0,))[1], np.sin(1) + np.cos(1))


@pytest.mark.parametrize("backend", ["interpreter", "cpp"])
def test_a_rule_for_elim_gives_the_cotangent_of_what_is_unused(backend):
    rule = "(def [rev elim] Float ((x : Float) (d : Tuple)) (neg x))"
    assert ksc.grad(ksc.loads(SHARING + rule, backend=backend).g, wrt=(0, 1))(0.0, 7.0) == (1, -7)


@pytest.mark.parametrize(
    "rule",
    [
        "(def [sufrevpass [elim Float]] Float ((d : Tuple) (bog : Tuple)) 9.0)",
        "(def [rev elim] Float ((x : Float) (d : Tuple)) ([sufrev elim] x d))",
    ],
    ids=["one pass", "on sufrev"],
)
def test_the_body_of_elim_is_reversed_as_a_zero(rule):
    assert ksc.grad(loads(SHARING + rule).g, wrt=(0, 1))(0.0, 7.0) == (1, 0)


def test_a_function_that_is_only_named_elim_is_not_used():
    own = "(def elim Float (x : Float) x) (def [rev elim] Float ((x : Float) (d : Float)) x)"
    assert ksc.grad(loads(SHARING + own).g, wrt=(0, 1))(0.0, 7.0) == (1, 0)


def test_a_box_in_the_result_of_a_jacobian_is_passed_over():
    m = loads("(def boxed (Tuple (Vec Float) $Bog) (v : Vec Float) ([suffwdpass exp] v))")
    for size in 1, 3:
        assert ksc.jacobian(m.boxed)(np.zeros(size))[0].tolist() == np.eye(size).tolist()
