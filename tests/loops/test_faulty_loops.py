"""What the verifier and the interpreter make of code that a faulty pass might leave."""

import pytest

from ksc.driver.compiler import Compiler
from ksc.driver.options import Options
from ksc.lang.errors import CompilerBug
from ksc.lang.ir import Const, helper
from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT, INTEGER
from ksc.loops import ops
from ksc.loops.affine import ONE, ZERO, Affine, Reg
from ksc.loops.ir import (
    Alloc,
    Assign,
    Declare,
    For,
    If,
    Lanes,
    Let,
    Lifetime,
    Load,
    Parallel,
    Private,
    Procedure,
    Signature,
    Store,
    Vectors,
)
from ksc.loops.verifier import verify

INDEX, FIRST, LAST = (Reg(name, INTEGER, is_index=True) for name in ("i", "first", "last"))
BUFFER, COPY, ALIAS = (Reg(name, FLOAT, pointer=True) for name in ("a", "copy", "alias"))
X, TOTAL, RESULT = (Reg(name, FLOAT) for name in ("x", "total", "result"))
VECTOR = Reg("xs", FLOAT, lanes=True)
i, SIZE, HALF = Affine.of(INDEX), Affine.of(6), Const(0.5, FLOAT)

ALLOCATE = Alloc(BUFFER, (SIZE,), Lifetime.BLOCK, None)
CLEAR = ALLOCATE, For(INDEX, ZERO, SIZE, (Store(BUFFER, i, Const(0.0, FLOAT), False),))
GIVE_FIRST = Load(X, BUFFER, ZERO), Assign(RESULT, X)


def procedure(*body):
    return Procedure(Signature(helper("f", [], [FLOAT]), (), (RESULT,)), body)


def on_threads(*body, reductions=(), buffers=()):
    loop = For(INDEX, Affine.of(FIRST), Affine.of(LAST), body)
    return Parallel(ZERO, SIZE, (FIRST, LAST), (loop,), None, (), 1, reductions, buffers)


def on_lanes(*body):
    return For(INDEX, ZERO, SIZE, body, vectors=Vectors())


@pytest.fixture(scope="module")
def run():
    compiler = Compiler([], Options())
    return lambda *body: compiler.run_loops((procedure(*body),), [None])[0]


def test_sound_code_is_accepted(run):
    private = Private(COPY, BUFFER, SIZE)
    sums = Store(COPY, ZERO, HALF, True), Assign(TOTAL, HALF, Prim.ADD)
    body = (
        *CLEAR,
        Declare(TOTAL, HALF),
        on_threads(*sums, reductions=((TOTAL, Prim.ADD),), buffers=(private,)),
        Store(BUFFER, ZERO, TOTAL, True),
        on_lanes(Store(BUFFER, i, HALF, True)),
        *GIVE_FIRST,
    )
    verify(procedure(*body), "a test")
    assert run(*body) == 7


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ([Let(X, ops.COPY, (TOTAL,))], "total is not in scope"),
        ([For(INDEX, ZERO, SIZE, ()), ALLOCATE, Load(X, BUFFER, i)], "i is not in scope"),
        ([Let(X, ops.COPY, (HALF,))] * 2, "x is defined twice"),
        ([Let(X, ops.COPY, (HALF,)), Assign(X, HALF)], "x may not be assigned"),
        ([Declare(X, ONE)], "the types differ"),
        ([Let(X, ops.arithmetic(Prim.ADD), (HALF, ONE))], "differ in type"),
        ([Let(X, ops.arithmetic(Prim.ADD), (HALF,))], "number of operands"),
        ([Let(X, ops.SPLAT, (HALF,))], "other shapes"),
        ([Let(Reg("q", INTEGER), ops.QUOTIENT, (ONE, ZERO))], "may divide by zero"),
        ([ALLOCATE, Load(VECTOR, BUFFER, ZERO)], "other lanes"),
        ([ALLOCATE, Store(BUFFER, ZERO, ONE, False)], "another type"),
        ([ALLOCATE, Load(X, BUFFER, Affine((((), 1), ((), 1))))], "not a canonical affine map"),
        ([If(HALF, ())], "a faulty test"),
        ([Declare(TOTAL, HALF), on_threads(Assign(TOTAL, HALF, Prim.ADD))], "may not be assigned"),
        ([on_threads(on_threads())], "within lanes or threads"),
        (
            [
                ALLOCATE,
                on_threads(Store(COPY, i, HALF, False), buffers=[Private(COPY, BUFFER, SIZE)]),
            ],
            "copy may not be written",
        ),
    ],
)
def test_the_verifier_names_the_pass_and_the_fault(body, fault):
    with pytest.raises(CompilerBug, match=f"after a test, in .*{fault}"):
        verify(procedure(*body, Assign(RESULT, HALF)), "a test")


def test_the_verifier_wants_every_result():
    with pytest.raises(CompilerBug, match="a result is not assigned"):
        verify(procedure(Declare(X, HALF)), "a test")


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ([ALLOCATE], r"a\[0\] is read, but was never written"),
        ([ALLOCATE, Store(BUFFER, ZERO, HALF, True)], "never written"),
        ([*CLEAR, Store(BUFFER, SIZE, HALF, False)], r"a\[6\] is out of range"),
        ([*CLEAR, Load(VECTOR, BUFFER, SIZE - 1, lanes=Lanes(ONE, None))], "out of range"),
        ([For(INDEX, ZERO, ONE, CLEAR)], "a is used after its release"),
        ([*CLEAR, on_threads(Store(BUFFER, ZERO, HALF, True))], r"two threads meet at a\[0\]"),
        (
            [*CLEAR, on_threads(Load(X, BUFFER, SIZE - 1 - i), Store(BUFFER, i, X, False))],
            "two threads meet",
        ),
        ([*CLEAR, on_lanes(Store(BUFFER, ZERO, HALF, False))], "two lanes meet"),
        (
            [
                *CLEAR,
                Let(VECTOR, ops.SPLAT, (HALF,)),
                Store(BUFFER, ZERO, VECTOR, False, lanes=Lanes(ZERO, None)),
            ],
            "two lanes meet",
        ),
        (
            [*CLEAR, *(Store(BUFFER, ZERO, HALF, False, (row,)) for row in (ZERO, ONE))],
            "has the subscripts",
        ),
    ],
)
def test_the_interpreter_finds_what_cpp_would_not(run, body, fault):
    with pytest.raises(CompilerBug, match=fault):
        run(*body, *GIVE_FIRST)
