"""Every derivative rule of the prelude is right, and would be caught if it were not."""

from functools import cache, partial

import pytest

import ksc
from ksc.api.module import program_of
from ksc.backends.toolchain.compiler import Toolchain
from ksc.front.syntax import Definition
from ksc.front.table import prelude_declarations
from ksc.lang.ir import Binding, Block, Body, Call, Const, Var
from ksc.lang.names import Derivation
from ksc.lang.types import FLOAT, scalar_of
from ksc.testing import check_gradient
from ksc.testing.checker import Plan
from ksc.testing.subjects import of_function

PAIR, VEC = "(Tuple Float Float)", "(Vec Float)"

# The types at which the rules of each schema are tried.
INSTANCES = {
    "$plus": [f"(Tuple {VEC} {VEC})", PAIR],
    "$select": ["(Tuple Bool Float Float)"],
    "$at": [f"(Tuple Integer {VEC})", f"(Tuple Integer (Vec {VEC}))"],
    "$zero": [f"(Tuple Float {VEC})"],
    "$onehot": [f"(Tuple {VEC} Integer Float)", f"(Tuple (Vec {VEC}) Integer {VEC})"],
    "$set": [f"(Tuple {VEC} Float Integer)", f"(Tuple (Tensor 2 Float) {VEC} Integer)"],
    "$replace": [f"(Tuple (Vec {VEC}) {VEC} Integer)"],
    "$add_at": [f"(Tuple {VEC} Float Integer)", f"(Tuple {VEC} {VEC})"],
    "$vec": [PAIR, f"(Tuple {VEC} {VEC})"],
}

# Rules that show only within a larger function, as when a Float is not on both their sides.
IN_CONTEXT = {
    "$box": "(mul (get$1$2 ($unbox ($box x (sin x)) 0.0 0.0)) x)",
    "$unbox": "(let ((a b) ($unbox ($box (exp x) x) 1.0 x)) (mul a b))",
    "$zeros": "(index 1 ($plus ($zeros 0.0 2) ($vec x (sin x))))",
    "$stack": "(index (tuple 1 0) ($stack ($vec x x) ($vec (sin x) x)))",
    "$slope_by_tail": "($slope_by_tail x ($sigmoid_tail x))",
    "$sigmoid_tail": "(sigmoid x)",  # it has a jump, which the step makes up for
    "$tanh_saving_slope": "(tanh x)",
    "dup$n": "(let ((a b c) (dup$3 x)) (mul a (mul (sin b) c)))",
    "elim": "(let (_ (elim x)) (sin x))",
    "to_float": "(mul x (to_float (to_integer x)))",
    "$ranhashdoub": "(mul x ($ranhashdoub (to_integer x)))",
    "stop_gradient": "(let (c (stop_gradient x)) (mul (exp c) (exp (sub x c))))",
}


def ruled_functions():
    """The name and the type of each function of the prelude for which a rule is written."""
    for declaration in prelude_declarations():
        if isinstance(declaration, Definition) and declaration.name.derivations:
            name = declaration.name
            if name.base not in IN_CONTEXT:
                types = INSTANCES[name.base] if declaration.schema.variables else [name.type]
                yield from (f"[{name.base} {t}]" for t in types)


RULED = list(dict.fromkeys(ruled_functions()))


@cache
def caller_of(name):
    [signature] = program_of(ksc.loads("", backend="interpreter")).declared(name).values()
    params = " ".join(f"(x{k} : {param.type})" for k, param in enumerate(signature.params))
    operands = " ".join(f"x{k}" for k in range(len(signature.params)))
    return f"(def f {signature.result} ({params}) ({name} {operands}))"


@pytest.mark.parametrize("name", RULED)
def test_a_rule_is_right_to_second_order(name):
    check_gradient(ksc.loads(caller_of(name), backend="interpreter").f, order=2, examples=8)


@pytest.mark.parametrize("name", IN_CONTEXT)
def test_a_rule_is_right_in_context(name):
    module = ksc.loads(f"(def f Float (x : Float) {IN_CONTEXT[name]})", backend="interpreter")
    check_gradient(module.f, order=2, examples=8)


def spoil(name, mode, compiler):
    """A scalar rule's slopes grow by 0.001, and any other's by that share."""
    table = compiler.table
    function = table.lookup(table.parse_name(name))
    rule = table.derived(mode, function)
    bindings = list(rule.body.block.bindings)

    seeds = [param for param in rule.body.params[len(function.arg_leaves) :] if param.type is FLOAT]

    def call(primitive, left, right):
        out, callee = Var("spoiled", right.type), table.builtin(primitive, (FLOAT, right.type))
        bindings.append(Binding((out,), Call(callee, (left, right)), None))
        return out

    def spoiled(atom):
        if atom.type is FLOAT and seeds:
            return call("add", atom, call("mul", Const(0.001, FLOAT), seeds[0]))
        return (
            call("ts_scale", Const(1.001, FLOAT), atom) if scalar_of(atom.type) is FLOAT else atom
        )

    results = tuple(map(spoiled, rule.body.block.results))
    rule.body = Body(rule.body.params, Block(tuple(bindings), results))


# The optimiser knows that `$zero` is constant, so its rules are never used on a function's input.
# Nor is the reverse rule of a primitive whose forward rule ignores its tangent.
BREAKABLE = [
    pytest.param(name, mode, id=f"{name}-{mode.value}")
    for name in RULED
    for mode in (Derivation.FWD, Derivation.REV)
    if not name.startswith("[$zero")
    if not (name.startswith("[$round_decimal") and mode is Derivation.REV)
]


@pytest.mark.parametrize(("name", "mode"), BREAKABLE)
def test_a_broken_rule_is_caught(name, mode):
    text = f"{caller_of(name)} ; whose {mode.value} is not to be cached as the right one"
    function = ksc.loads(text, backend="interpreter").f
    [subject] = of_function(function, Plan())
    subject.program.compile(partial(spoil, name, mode), Toolchain.find().vector_bytes())
    with pytest.raises(AssertionError, match="differs from finite differences"):
        check_gradient(function, examples=12)
