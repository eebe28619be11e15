"""Single use form, and its verifier."""

import pytest

from compiling import staged
from ksc.lang.errors import CompilerBug
from ksc.lang.ir import Call, walk
from ksc.lang.verifier import verify_single_use

PROGRAM = """
(def f Float ((x : Float) (unused : Float) (v : Vec Float))
  (sumbuild (size v) (lam (i : Integer) (if (gt x 0.0) (exp (mul x (mul x (index i v)))) 1.0))))
"""


def test_sharing_and_discarding_are_explicit():
    compiler, function = staged(PROGRAM, "f")
    body = compiler.suf(function)
    calls = [each.op for each in walk(body.block) if isinstance(each.op, Call)]
    made = {
        (call.function.name.base.name, call.args[0].name) for call in calls if len(call.args) == 1
    }
    assert {("dup$2", "x"), ("dup$2", "v"), ("elim", "unused")} <= made


def test_the_verifier_refuses_a_body_that_is_not_in_the_form():
    compiler, function = staged(PROGRAM, "f")
    with pytest.raises(CompilerBug):
        verify_single_use(compiler.optimised(function))
