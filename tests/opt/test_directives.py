"""`($with "DIRECTIVE" e)`: what each does to a region and to its derivatives, or why it cannot."""

from pathlib import Path

import numpy as np
import pytest

import ksc
from ksc.api.module import Module
from ksc.calling.kernel import OverBudget
from ksc.driver.compiler import Compiler
from ksc.driver.options import Options
from ksc.driver.program import Program, Settings
from ksc.lang.errors import Source
from ksc.lang.ir import Call, Loop, walk
from ksc.lang.types import FLOAT, Tensor
from ksc.loops import ir as loops
from ksc.opt.passes import inline
from ksc.transforms.recipes import Grad, Jvp, Recipe, Wrt

VECTOR = Tensor(1, FLOAT)
HELPERS = """\
(def g Float ((x : Float) (n : Integer)) (if (eq n 0) x (sin (g x (sub n 1)))))
(def until Float (x : Float) (if (gt x 9.0) x (until (mul x 2.0))))
(def rough Float (x : Float) (mul 2.0 x)) (def fine Float (x : Float) x) (assoc exact rough fine)
"""
SINES = "(sumbuild (size v) (lam (i : Integer) (sin (index i v))))"
PAIRS = """(sumbuild (size v) (lam (i : Integer)
  (sumbuild (size v) (lam (j : Integer) (sin (mul (index i v) (index j v)))))))"""
FOLD = "(fold (lam (s : Tuple Float Float) (sin (add (get$1$2 s) (get$2$2 s)))) 1.0 v)"
RECURSIVE = "(sumbuild (size v) (lam (i : Integer) (g (index i v) i)))"
TRANSFORMS = {"value": (), "reverse": (Grad(Wrt((0,), False), False),), "forward": (Jvp((0,)),)}

in_every_mode = pytest.mark.parametrize("mode", TRANSFORMS)


def directed(directive, region):
    return f'($with "{directive}" {region})'


def program(body):
    """The region is on line 5, at column 3."""
    return f"{HELPERS}(def f Float (v : Vec Float)\n  {body})"


def staged(body, mode, passes):
    compiler = Compiler([Source("m.ks", program(body))], Options(passes=passes))
    recipe = Recipe("[f (Vec Float)]", TRANSFORMS[mode])
    return compiler, compiler.stage(recipe, (VECTOR,) * (1 + (mode == "forward")))


def scheduled(body, mode="value", passes="default"):
    """What is said of the region's loops, and their statements."""
    compiler, function = staged(body, mode, passes)
    every = [s for each in compiler.procedures(function) for s in loops.walk(each.body)]
    found = [s for s in every if isinstance(s, loops.For | loops.Parallel)]
    statements = [loop for loop in found if loop.span and loop.span.line > 4]
    return "\n".join(text for _, text in compiler.optimiser.facts.remarks), statements


def has(statements, kind):
    return any(isinstance(statement, kind) for statement in statements)


def steps(statements):
    return {statement.step for statement in statements if isinstance(statement, loops.For)}


@in_every_mode
def test_vectorize_and_parallel_need_no_pass(mode):
    _, plain = scheduled(SINES, mode, "inline")
    assert steps(plain) == {1} and not has(plain, loops.Parallel)
    assert 8 in steps(scheduled(directed("vectorize", SINES), mode, "inline")[1])
    assert has(scheduled(directed("parallel", SINES), mode, "inline")[1], loops.Parallel)


@in_every_mode
def test_sequential_forbids_lanes_and_threads(mode):
    _, free = scheduled(SINES, mode)
    _, marked = scheduled(directed("sequential", SINES), mode)
    assert has(free, loops.Parallel) and steps(free) != {1}
    assert steps(marked) == {1} and not has(marked, loops.Parallel)


@in_every_mode
def test_unroll_applies_to_vectors_and_to_scalars(mode):
    assert 3 * 8 in steps(scheduled(directed("unroll:3", SINES), mode)[1])
    compiler, function = staged(directed("unroll:3", FOLD), mode, "default")
    assert compiler.cpp(function).code.count("unroll 3") == 1 + (mode == "reverse")


@in_every_mode
def test_tile_visits_a_nest_block_by_block(mode):
    def strips(body):
        compiler, function = staged(body, mode, "default")
        return compiler.loops(function).count("for strip")

    assert strips(PAIRS) == 0 and strips(directed("tile:16", PAIRS)) == 2
    assert "tiled by 16 x 16" in scheduled(directed("tile:16", PAIRS), mode)[0]
    assert "along its own index alone" in scheduled(directed("tile:16", SINES), mode)[0]


def test_a_directive_stays_in_its_region():
    other = SINES.replace("sin", "cos")
    said, _ = scheduled(f"(add {directed('sequential', SINES)} {other})")
    assert "it is marked sequential" in said and "a loop: vectorised" in said


def test_a_second_derivative_has_the_directive_on_every_loop():
    text = program(directed("sequential", SINES))
    compiler = Compiler([Source("m.ks", text)], Options())
    function = compiler.table.lookup(compiler.table.parse_name("[rev [rev [f (Vec Float)]]]"))
    found = [b.op for b in walk(compiler.optimised(function).block) if isinstance(b.op, Loop)]
    assert found and all([d.kind for d in loop.directives] == ["sequential"] for loop in found)


@in_every_mode
def test_inline_overrides_the_limit_on_growth(mode, monkeypatch):
    monkeypatch.setattr(inline, "_GROWTH", 0)
    big = "(def big Float (x : Float) " + "(sin " * 17 + "x" + ")" * 18
    calls = "(add (big (index 0 v)) (big (index 1 v)))"

    def defined_callees(body):
        compiler, function = staged(f"{body}) {big} (def unused Float () 0.0", mode, "default")
        block = compiler.optimiser.optimised(function, final=True).block
        return [b for b in walk(block) if isinstance(b.op, Call) and b.op.function.define]

    assert defined_callees(calls) and not defined_callees(directed("inline", calls))


def test_a_pass_applies_to_its_region_alone_and_to_its_derivative():
    region = directed("replace:exact", "(rough (index 0 v))")
    f = ksc.loads(program(f"(add {region} (rough (index 1 v)))"), backend="interpreter").f
    value, gradient = ksc.value_and_grad(f)(np.array([1.0, 10.0]))
    assert (value, gradient.tolist()) == (21.0, [1.0, 2.0])
    assert f([1.0, 10.0]) == 21.0


def test_no_directive_changes_a_value_or_a_gradient():
    """Sizes on both sides of a vector's, a tile's and a checkpoint's segment's."""
    regions = [
        ("vectorize", SINES),
        ("parallel", SINES),
        ("sequential", SINES),
        ("unroll:3", FOLD),
        ("tile:4", PAIRS),
        ("checkpoint", FOLD),
        ("inline,fuse", SINES),
    ]

    def total(wrap):
        terms = [wrap(d, r.replace("(sin ", f"(pow {k}.5 ")) for k, (d, r) in enumerate(regions)]
        return program(f"(sum (Vec_init {' '.join(terms)}))")

    compiled = ksc.value_and_grad(ksc.loads(total(directed), threads=2).f)
    plain = ksc.value_and_grad(ksc.loads(total(lambda _, r: r), backend="interpreter").f)
    for size in 0, 1, 4, 9, 17:
        v = np.linspace(-3, -2, size)
        for got, wanted in zip(compiled(v), plain(v), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-10, equal_nan=False)


def test_checkpoint_keeps_a_long_folds_gradient_under_20_megabytes():
    text = (Path(__file__).parents[2] / "benchmarks/programs/oscillators.ks").read_text()
    settings = Settings(threads=1, memory_budget=10 << 20)  # for each of the two arenas
    module = Module(Program((Source("m.ks", text),), settings))
    stored, checkpointed = ksc.grad(module.stored), ksc.grad(module.checkpointed)
    start, times = np.linspace(0, 1, 1000), np.full(100_000, 1e-4)
    np.testing.assert_allclose(checkpointed(start, times[:99]), stored(start, times[:99]))
    assert np.isfinite(checkpointed(start, times)).all()
    with pytest.raises(OverBudget):
        stored(start, times)


@pytest.mark.parametrize(
    ("directive", "region", "obstacle", "advice"),
    [
        ("vectorize", RECURSIVE, "it calls `g.*`, which is recursive", "inner loop"),
        ("vectorize", FOLD, "each step needs the result of the one before", "inner loop"),
        ("parallel", FOLD, "each step needs the result of the one before", "independent"),
        ("vectorize", "(index 0 v)", "there is no loop in this region", "around one"),
        ("checkpoint", "(index 0 v)", "there is no loop in this region", "around one"),
        ("tile:4", "(until (index 0 v))", "steps is not known", "as a fold"),
        ("inline", "(g (index 0 v) 3)", "`g` is recursive", "as a loop"),
        ("vectorise", SINES, "no such directive", 'did you mean "vectorize"'),
        ("unroll", SINES, "needs an amount", '"unroll:4"'),
        ("tile:0", SINES, "needs an amount", '"tile:64"'),
        ("parallel:2", SINES, "takes no amount", '"parallel"'),
        ("fuse,vectorize", SINES, "cannot be part of a pipeline", "inside another"),
        ("bounds", SINES, "works on whole functions", "--passes"),
    ],
    ids=lambda value: value[:12],
)
@pytest.mark.parametrize("transform", [lambda f: f, ksc.grad], ids=["value", "gradient"])
def test_a_refusal_gives_place_obstacle_and_advice(transform, directive, region, obstacle, advice):
    with pytest.raises(ksc.CompileError, match=f"{obstacle}.*; .*{advice}") as caught:
        transform(ksc.loads(program(directed(directive, region))).f)([1.0])
    assert (caught.value.line, caught.value.column) == (5, 3)


UNCOUNTED = """
(def f Float ((u : Vec Float) (end : Float))
  (let ((_ u t trail total)
        ($with "{}"
          ($loop (i) ((more) (carry u u) (carry t 0.0) (stack) (sum))
            (let ((t (add t (add 1.5 (sin (index 0 u)))))
                  (next (add u (div (cos u) (to_float (add i 9))))))
              (tuple (lt t end) next t (index 1 u) (cos t))))))
    (add (add (sum u) total) (dot trail (to_float (range (size trail)))))))
"""


def test_checkpoint_needs_no_count_of_the_steps():
    ours, plain = (
        ksc.loads(UNCOUNTED.format(each), backend="interpreter").f
        for each in ("checkpoint", "sequential")
    )
    u = np.array([0.0, 0.7])
    for end in 1.5 * np.arange(12.0):
        for got, wanted in zip(
            *(ksc.value_and_grad(f)(u, end) for f in (ours, plain)), strict=True
        ):
            np.testing.assert_allclose(got, wanted)
    np.testing.assert_allclose(ksc.hvp(ours)(u, u, 9.0), ksc.hvp(plain)(u, u, 9.0))


def test_checkpoint_keeps_few_states_of_a_loop_with_no_count():
    def slope(directive):
        settings = Settings(threads=1, memory_budget=10 << 20)
        f = Module(Program((Source("m.ks", UNCOUNTED.format(directive)),), settings)).f
        return ksc.grad(f)(np.linspace(0, 1, 500), 30_000.0)

    assert np.isfinite(slope("checkpoint")).all()
    with pytest.raises(OverBudget):
        slope("sequential")
