"""Elaboration, schemas, scopes and associations."""

import pytest

from ksc.lang.errors import CompileError, Source
from ksc.lang.ir import NOTHING, Call, Loop, Origin, Stack, Sum, walk
from ksc.lang.names import Derivation
from ksc.lang.types import BOG, FLOAT, INTEGER, STRING, UNIT, Tensor, Tuple
from loading import function, load, run

VECTOR = Tensor(1, FLOAT)


def operations(f):
    return [
        b.op.function.name.base.name if isinstance(b.op, Call) else type(b.op)
        for b in walk(f.body.block)
    ]


def test_tuples_leave_no_trace():
    table = load("""(def f (Tuple (Vec Float) (Tuple)) (v : Vec (Tuple Integer Float))
                      (let ((a b) (unzip v)) (tuple (get$2$2 a b) (tuple))))""")
    body = function(table, "f").body
    assert body.block.bindings == ()
    assert body.block.results == (body.params[1], NOTHING)


def test_a_primitive_is_applied_to_each_leaf():
    table = load("(def f (Tuple Integer Float) (v : Vec (Tuple Integer Float)) (index 0 v))")
    assert operations(function(table, "f")) == ["$at", "$at"]


def test_an_expansion_takes_the_place_of_its_call_and_a_lam_keeps_its_own():
    table = load("""(def f (Vec Float) (v : Vec Float)
                      (let (sines (map (lam (x : Float)
                        (sin x)) v)) sines))""")
    f = function(table, "f")
    assert operations(f) == ["$size", Loop, "$at", "sin"]
    assert [b.span.line for b in walk(f.body.block)] == [2, 2, 2, 3]
    assert f.body.block.results[0].name == "sines"
    assert {b.span for b in walk(table.builtin("dot", (VECTOR, VECTOR)).body.block)} == {None}


def test_slots_of_the_core_loop():
    table = load("""(def f (Tuple (Tensor 2 Float) (Tuple Float (Vec Float))) (v : Vec Float)
                      (tuple (constVec (tuple 2 3) 1.0)
                             (sumbuild 2 (lam (i : Integer) (tuple 1.0 v)))))""")
    loops = [b.op for b in walk(function(table, "f").body.block) if isinstance(b.op, Loop)]
    (outer,), (inner,), (scalar, tensor) = (loop.slots for loop in loops)
    assert (len(outer.extents), inner) == (1, Stack())
    assert (scalar.init.value, tensor) == (0.0, Sum(None))


def test_a_region_becomes_a_function_of_what_it_captures():
    table = load('(def f Float ((x : Float) (y : Float)) ($with "unroll:4" (sin y)))')
    body = function(table, "f").body
    call = body.block.bindings[0].op
    assert (call.function.directive.kind, call.function.directive.amount) == ("unroll", 4)
    assert call.args == (body.params[1],)
    assert run(table, "f", 1.0, 0.0) == (0.0,)


def test_a_derived_primitive_has_a_type_because_its_name_does():
    table = load("")
    name = table.parse_name("[sufrevpass [elim (Vec (Tuple String Float))]]")
    assert table.lookup(name).result == Tensor(1, Tuple((UNIT, FLOAT)))
    assert table.lookup(name) in table.instances
    assert table.builtin("dup$3", (STRING,)).result == Tuple((STRING,) * 3)


def test_generated_signatures():
    table = load("(def f (Vec Float) ((x : Float) (n : Integer)) (constVec n x))")
    S, dS = "(Tuple Float Integer)", "(Tuple Float (Tuple))"
    derived = [table.derived(derivation, function(table, "f")) for derivation in Derivation]
    assert {d.name.derivations[0].value: f"{d.arg_type} -> {d.result}" for d in derived} == {
        "fwd": f"(Tuple {S} {dS}) -> (Vec Float)",
        "rev": f"(Tuple {S} (Vec Float)) -> {dS}",
        "sufrev": f"(Tuple {S} (Vec Float)) -> {dS}",
        "suffwdpass": f"{S} -> (Tuple (Vec Float) $Bog)",
        "sufrevpass": f"(Tuple (Vec Float) $Bog) -> {dS}",
        "shape": f"{S} -> Integer",
        "CL": f"{S} -> (Vec Float)",
        "D": f"{S} -> (LM {S} (Vec Float))",
    }


def test_hiding_takes_the_rules_with_it():
    table = load("(def sin Float (x : Float) x)")
    own, theirs = table.resolve("sin", [FLOAT]), table.builtin("sin", (FLOAT,))
    assert (own.origin, theirs.origin) == (Origin.USER, Origin.PRELUDE)
    assert table.associate("rev", own) is None
    assert table.associate("simd", own) is None
    assert table.associate("fwd", theirs) is table.associate("rev", theirs) is not None


def test_an_edef_means_the_prelude_function_of_its_type():
    table = load("(edef dot Float (Tuple (Vec Float) (Vec Float))) (edef sin Integer Float)")
    assert function(table, "dot") is table.builtin("dot", (VECTOR, VECTOR))
    assert function(table, "sin").origin is Origin.USER


def test_a_wrong_rule_matters_only_when_it_is_needed():
    table = load("(def f Float (x : Float) x)\n(def [rev f] Integer ((x : Float) (d : Float)) 0)")
    rule = table.associate("rev", function(table, "f"))
    with pytest.raises(CompileError, match=r"2:6: .* must have the type \(Float, Float\) -> Float"):
        _ = rule.body


def test_one_pass_is_no_rule_without_the_other():
    table = load("""(def f Float (x : Float) x)
                    (def [suffwdpass f] (Tuple Float Integer) (x : Float) (tuple x 0))""")
    f = function(table, "f")
    assert table.associate("suffwdpass", f) is None
    with pytest.raises(CompileError, match="is written by hand, so .* must be too"):
        _ = table.derived(Derivation.SUFREVPASS, f).body


def test_a_function_has_associates_in_several_classes():
    table = load("""(def safe Float (x : Float) x)
                    (assoc stable [softplus Float] safe)
                    (assoc author softplus "nobody")""")
    softplus = table.builtin("softplus", (FLOAT,))
    assert table.associations == [
        ("stable", softplus, function(table, "safe")),
        ("author", softplus, "nobody"),
    ]
    assert table.associate("stable", softplus) is function(table, "safe")
    assert table.associate("fast", softplus) is None


def test_schemas_and_their_associations():
    table = load("""(forall (n T (holds T Float Integer))
                      (def total T (t : Tensor n T) (sum t))
                      (def first T (t : Tensor n T) (index ($dummy (Index n)) t))
                      (assoc rough [total (Tensor n T)] first))""")
    matrix = Tensor(2, INTEGER)
    assert table.associate("rough", table.resolve("total", [matrix])).arg_type == matrix
    with pytest.raises(CompileError, match="where T holds only Float or Integer"):
        table.resolve("total", [Tensor(1, STRING)])


def test_a_schema_that_grows_for_ever_is_refused():
    with pytest.raises(CompileError, match="types may nest at most"):
        load("(forall (T) (def f Float (x : T) (f (tuple x)))) (def g Float () (f 1.0))")


def test_a_library_extends_the_prelude():
    declared = "(def twice Integer (n : Integer) (add n n)) (def six Integer () (twice 3))"
    text = "(def twice Integer (n : Integer) 0) (def f Integer () (six))"
    assert run(load(text, library=[Source("library.ks", declared)]), "f") == (6,)


def test_core_primitives_accept_mixed_regularity():
    table, ragged, matrix = load(""), Tensor(1, VECTOR), Tensor(2, FLOAT)
    cases = [
        ("$plus", (ragged, matrix), matrix),
        ("$vec", (matrix, ragged), Tensor(1, ragged)),
        ("$stack", (matrix, matrix), Tensor(3, FLOAT)),
        ("$onehot", (Tensor(3, FLOAT), INTEGER, ragged), Tensor(3, FLOAT)),
        ("$onehot", (Tensor(1, ragged), INTEGER, matrix), Tensor(1, ragged)),
        ("$zero", (FLOAT, Tensor(1, Tensor(2, UNIT))), Tensor(1, matrix)),
        ("$zeros", (BOG, INTEGER, INTEGER), Tensor(2, BOG)),
        ("$box", (INTEGER, ragged), BOG),
        ("$unbox", (BOG, INTEGER, ragged), Tuple((INTEGER, ragged))),
        ("$unbox", (BOG, BOG), BOG),
    ]
    for name, operands, result in cases:
        primitive = table.builtin(name, operands)
        assert (primitive.prim.value, primitive.result) == (name, result)
        assert all(table.associate(kind, primitive).body for kind in ("fwd", "rev"))


@pytest.mark.parametrize("by_plugin", [False, True])
def test_only_the_prelude_declares_prims(by_plugin):
    text = '(edef times Float (Tuple Float Float) ($prim "mul")) (edef k Float Float ($prim "?"))'
    table = load("", library=[Source("lib.ks", text)]) if by_plugin else load(text)
    times = table.resolve("times", [FLOAT, FLOAT])
    assert (times.prim, table.resolve("k", [FLOAT]).prim) == (None, None)
    assert table.associates(times) == {"$prim": "mul"}
    assert "$prim" not in table.associates(table.builtin("mul", (FLOAT, FLOAT)))


def test_repetition_is_no_syntax_of_a_program():
    table = load(
        """(forall (T ...) (def second ... ((x : T) (... : ...)) ...))
           (forall (n) (def $position n (x : n) x) (def twice$n n (x : n) ($position x)))
           (def f Float () (twice$n (second 1 2.0)))"""
    )
    assert run(table, "f") == (2.0,)


def test_a_programs_own_function_may_be_called_lm_apply():
    table = load("(def lmApply Float ((a : Float) (b : Float)) b) (def f Float () (lmApply 1. 2.))")
    assert run(table, "f") == (2.0,)


def test_wide_tuples_and_high_ranks():
    members, zeros = " ".join(map(str, range(3000))), " ".join(["0"] * 32)
    table = load(
        f"""(def wide (Tuple Integer Integer Bool) ()
              (let (t (tuple {members})) (tuple (get$2999$3000 t) (sum (Vec_init t)) (eq t t))))
            (def high Float () (index (tuple {zeros}) (constVec (tuple {"1 " * 32}) 5.0)))"""
    )
    assert run(table, "wide") == (2998, 1500 * 2999, True)
    assert run(table, "high") == (5.0,)
