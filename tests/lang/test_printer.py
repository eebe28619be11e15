"""The printer and the verifier. test_programs also runs each of its programs from printed text."""

import math

import pytest

from ksc.lang.errors import CompilerBug
from ksc.lang.ir import TRUE, Binding, Block, Body, Call, Carry, If, Loop, Stack, Var, integer
from ksc.lang.printer import print_body, print_edef, print_program
from ksc.lang.types import FLOAT, INTEGER, Tensor
from ksc.lang.verifier import verify, verify_single_use
from loading import function, load, run


def printed(text):
    table = load(text)
    return print_program([(f, None) for f in table.functions], table)


def test_a_program_prints_as_one_would_write_it():
    text = """\
; ksc format 1

(def [f (Tuple (Vec Float) Float)] Float ((v : (Vec Float)) (a : Float))
  (let (b (exp a)) (sumbuild (size v) (lam (i : Integer) (mul (index i v) (add b b))))))

(edef [g Float] Float Float)

(def [rev [g Float]] Float ((x : Float) (d : Float))
  (mul d ([g Float] x)))

(assoc cpp [g Float] "g({0})")

(rule "twice" (x : Float) (mul x 2.0) (add x x))
"""
    assert printed(text).split() == text.split()


def test_printing_is_stable():
    once = printed("""
      (def size Integer (v : Vec Float) 7)
      (def f (Tuple (Vec (Tuple Integer Float)) (Tuple Float))
        ((rows : Vec (Tuple Integer (Tuple Float (Tuple)))) (v : Vec Float))
        (tuple (map (lam (r : Tuple Integer (Tuple Float (Tuple)))
                      (tuple (size v) (get$1$2 (get$2$2 r))))
                    rows)
               (tuple (dot v v))))""")
    assert printed(printed(once)).count("(") == printed(once).count("(")
    assert "($size 0 " in once


def test_constants_survive():
    text = r"""(def f (Tuple Float Float Float Float Integer String) ()
                 (tuple -inf.0 +nan.0 -0.0 5e-324 -0x8000000000000000 "\NUL1\"\\\n\x2028é"))"""
    low, nan, zero, *rest = run(load(printed(text)), "f")
    assert (low, math.isnan(nan), math.copysign(1, zero)) == (-math.inf, True, -1)
    assert rest == [5e-324, -(2**63), '\x001"\\\n\u2028é']


def test_nesting_keeps_the_order_of_effects(capsys):
    text = '(def f Integer () (let ((a (print "a")) (b (print "b"))) (sub b a)))'
    run(load(printed(text)), "f")
    assert capsys.readouterr().out == "ab"


def test_the_prelude_is_reached_past_a_program_that_hides_it():
    text = """(def sin Float (x : Float) (add 1.0 ($prelude (sin x))))
              (def f Float (x : Float) ($with "checkpoint" (sin x)))"""
    assert '($with "checkpoint" ([sin Float] x))' in printed(text)
    assert run(load(printed(text)), "f", 0.0) == (1.0,)


def test_a_region_that_gives_nothing_gains_no_wrapper_when_printed_again():
    once = printed('(def f (Tuple) (x : Float) ($with "checkpoint" (let (_ (print x)) (tuple))))')
    assert printed(once).count("(def ") == once.count("(def ")


def test_bodies_and_edefs_print_alone():
    table = load("(def f Float (x : Float) (sin (neg x)))")
    assert print_body(function(table, "f").body) == "(lam (x : Float) (sin (neg x)))"
    primitive = table.builtin("$at", (INTEGER, Tensor(2, FLOAT)))
    signature = "(Tuple Integer (Tensor 2 Float))"
    assert (
        print_edef(primitive).split() == f"(edef [$at {signature}] (Vec Float) {signature})".split()
    )


X, Y, N = Var("x", FLOAT), Var("y", FLOAT), Var("n", INTEGER)


def body(params, outs, op, results):
    return Body(params, Block((Binding(outs, op, None),), results))


def sin(atom):
    return Call(load("").builtin("sin", (FLOAT,)), (atom,))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: body((), (Y,), sin(X), (Y,)), "`x` is not in scope"),
        (lambda: body((X,), (X,), sin(X), (X,)), "`x` is bound twice"),
        (lambda: body((N,), (Y,), sin(N), (Y,)), r"operands: \(Integer\) does not conform"),
        (
            lambda: body((X, N), (Y,), If(TRUE, Block((), (X,)), Block((), (N,))), ()),
            "second branch",
        ),
        (lambda: body((), (), Loop(integer(1), N, (), Block((), ())), (N,)), "`n` is not in scope"),
        (lambda: body((), (), Loop(None, N, (), Block((), ())), ()), "either a count"),
        (lambda: body((X,), (Y,), Loop(integer(1), N, (Stack(),), Block((), (X,))), ()), "stack"),
        (
            lambda: body(
                (X,), (Y,), Loop(integer(1), N, (Carry(Var("c", FLOAT), X),), Block((), (N,))), ()
            ),
            "carry",
        ),
    ],
)
def test_the_verifier_names_the_stage_and_the_fault(make, words):
    with pytest.raises(CompilerBug, match=f"after some pass: .*{words}"):
        verify(make(), "some pass")


@pytest.mark.parametrize(
    ("expression", "fault"),
    [
        ("(let (_ (elim b)) (mul (dup$2 x)))", None),
        ("(if b (sin x) (let (_ (elim x)) 0.0))", None),
        ("(let (_ (elim b)) (sumbuild 2 (lam (i : Integer) (mul x (to_float i)))))", None),
        ("(let (_ (elim b)) (mul x x))", "`x` is used 2 times"),
        ("(sin x)", "`b` is used 0 times"),
        ("(if b (sin x) 0.0)", "`x` is used 0 times"),
        ("(let (_ (elim b)) (sumbuild 2 (lam (i : Integer) x)))", "`i` is used 0 times"),
    ],
)
def test_single_use(expression, fault):
    f = function(load(f"(def f Float ((x : Float) (b : Bool)) {expression})"), "f")
    verify(f.body, "checking")
    if fault is None:
        verify_single_use(f.body)
    else:
        with pytest.raises(CompilerBug, match=fault):
            verify_single_use(f.body)
