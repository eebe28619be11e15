"""The prelude against its reference page, and its scalar functions against mpmath."""

import itertools
import re
from pathlib import Path

import mpmath
import pytest

import ksc
from ksc.driver.compiler import Compiler
from ksc.driver.options import Options
from ksc.front.syntax import Definition
from ksc.front.table import prelude_declarations
from ksc.lang.errors import Source
from ksc.lang.types import packed
from loading import load

PAGE = (Path(__file__).parents[2] / "docs/prelude.md").read_text(encoding="utf-8")
ROWS = [
    (name, operands, result)
    for names, operands, result in re.findall(r"^\| `(.+?)` \| (?:`(.+?)` )?\| `(.+?)`", PAGE, re.M)
    for name in names.split("` `")
]
ANY = {
    "T": "(Tuple Integer (Vec Float))",
    "dT": "(Tuple (Tuple) (Vec Float))",
    "S": "Float",
    "dS": "Float",
    "U": "String",
}
SAMPLES = [
    ANY | {"N": "Float", "n": "1", "I": "Integer", "M": "(Tensor 2 Float)"},
    ANY | {"N": "Integer", "n": "2", "I": "(Tuple Integer Integer)", "M": "(Vec (Vec Float))"},
]

UNARY = {
    **{
        name: getattr(mpmath, name)
        for name in """exp expm1 log log1p log10 sqrt cbrt sin cos tan asin acos atan sinh cosh tanh
        asinh atanh erf erfc digamma sigmoid""".split()  # noqa: SIM905
    },
    "log2": lambda x: mpmath.log(x, 2),
    "lgamma": mpmath.loggamma,
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
}
CURVES = {
    **{f"({name} x)": reference for name, reference in UNARY.items()},
    "(acosh (add x 1.0))": lambda x: mpmath.acosh(x + 1),
    "(lgamma (sub x 3.0))": lambda x: mpmath.log(abs(mpmath.gamma(x - 3))),
    "(polygamma 4 (mul x 40.0))": lambda x: mpmath.polygamma(4, 40 * x),
    "(pow x (sin x))": lambda x: x ** mpmath.sin(x),
    "(pow x -3)": lambda x: x**-3,
    "(atan2 x (sub x 2.0))": lambda x: mpmath.atan2(x, x - 2),
    "(hypot x (cos x))": lambda x: mpmath.hypot(x, mpmath.cos(x)),
    "(logaddexp x (cos x))": lambda x: mpmath.log(mpmath.exp(x) + mpmath.exp(mpmath.cos(x))),
    "(logaddexp 0.3 x)": lambda x: mpmath.log(mpmath.exp(0.3) + mpmath.exp(x)),
    "(div (sin x) x)": mpmath.sinc,
}


@pytest.fixture(scope="module")
def documented():
    """Each function that the page lists, at sample types, with the result that it promises."""
    table, found = load(""), []

    def members(text, sample):
        spelled = re.sub(r"\w+", lambda word: sample.get(word[0], word[0]), text)
        return table.parse_name(f"[f (Tuple {spelled})]").base.arg_type.members

    for (name, operands, result), sample in itertools.product(ROWS, SAMPLES):
        found.append((table.resolve(name, members(operands, sample)), *members(result, sample)))
    return found


def test_the_page_gives_each_function_its_type(documented):
    assert len(documented) > 200
    assert [(f.name, f.result) for f, result in documented if f.result != result] == []


def test_the_page_leaves_nothing_out(documented):
    definitions = [d for d in prelude_declarations() if isinstance(d, Definition)]
    public = [d for d in definitions if not d.name.derivations and d.name.base[0] != "$"]
    names = {d.name.base for d in public if not d.name.numbers}
    assert names - {name for name, _, _ in ROWS} == set()

    listed = {(f.name.base.name, f.arg_type) for f, _ in documented}
    plain = {
        (d.name.base, packed([p.type for p in d.parameters]))
        for d in public
        if not d.schema.variables and d.name.base not in ("eq", "ne", "ts_scale", "ts_dot")
    }
    assert plain - listed == set()


def test_scalar_functions_and_three_of_their_derivatives():
    slopes = ksc.loads(
        f"""(def d0 (Vec Float) (x : Float) (Vec_init {" ".join(CURVES)}))
            (def d1 (Vec Float) (x : Float) ([fwd d0] x 1.0))
            (def d2 Float (x : Float) ([rev d1] x (constVec {len(CURVES)} 1.0)))
            (def d3 Float (x : Float) ([fwd d2] x 1.0))
            (def all (Tuple (Vec Float) (Vec Float) Float Float) (x : Float)
              (tuple (d0 x) (d1 x) (d2 x) (d3 x)))"""
    ).all
    for x in 0.3, 0.9:
        with mpmath.workdps(30):
            rows = [list(map(float, mpmath.diffs(f, x, 3))) for f in CURVES.values()]
        values, first, second, third = zip(*rows, strict=True)
        expected = values, first, sum(second), sum(third)
        for got, wanted in zip(slopes(x), expected, strict=True):
            assert got == pytest.approx(wanted, rel=1e-11, abs=0)


def test_the_optimiser_folds_constants_as_the_program_would_run():
    edges = [-(2**63), -7, -1, 2, 2**63 - 1]
    names = "add", "sub", "mul", "div", "mod", "min", "max"
    pairs = [f"{a} {b}" for a, b in itertools.product(edges, edges)]
    numbers = " ".join(f"({name} {pair})" for name in names for pair in pairs)
    truths = " ".join(f"(and (not (lt {pair})) (ne {pair}))" for pair in pairs)
    text = f"""(def f (Tuple (Vec Integer) (Vec Bool)) ()
                 (tuple (Vec_init {numbers}) (Vec_init {truths})))"""
    compiler = Compiler([Source("folds.ks", text)], Options())
    f = compiler.table.resolve("f", [])
    folded = [
        [atom.value for atom in each.op.args] for each in compiler.optimised(f).block.bindings
    ]
    assert folded == [list(row) for row in ksc.loads(text, backend="interpreter").f()]
    quotients = dict(zip(pairs, folded[0][3 * len(pairs) :], strict=False))
    assert (quotients["-7 2"], quotients[f"{-(2**63)} -1"]) == (-3, -(2**63))
