"""Rewrites of scalar primitives.

Float arithmetic is rewritten only where every input gives the same result, NaN included.
Float constants are left for the C++ compiler to fold, since only it knows the precision.
"""

from __future__ import annotations

import pkgutil
from functools import cache

from ksc.lang.integers import wrapped
from ksc.lang.ir import FALSE, NOTHING, TRUE, ZERO, Atom, Call, Const, Var, integer
from ksc.lang.prims import Prim
from ksc.lang.types import BOOL, FLOAT, INTEGER, Tensor
from ksc.opt.builder import Atoms, Builder, rule

ONE, _MINUS_ONE, NEGATIVE_ZERO = (Const(value, FLOAT) for value in (1.0, -1.0, -0.0))
_resolved = cache(pkgutil.resolve_name)


def _wrapped(value: int) -> Const:
    return integer(wrapped(value))


@rule(Prim.ADD, Prim.SUB, Prim.MUL, Prim.NEG, Prim.DIV, Prim.MOD, Prim.MAX, Prim.MIN)
@rule(Prim.EQ, Prim.NE, Prim.LT, Prim.GT, Prim.LTE, Prim.GTE, Prim.AND, Prim.OR, Prim.NOT)
def fold_constants(b: Builder, call: Call) -> Atom | None:
    """add 2 3  =  5, and likewise for every exact operation, by the primitive's own Python"""
    values = [arg.value for arg in call.args if isinstance(arg, Const)]
    if len(values) < len(call.args) or call.args[0].type not in (INTEGER, BOOL):
        return None
    if not b.facts.is_total(call):
        return None
    result = _resolved(str(b.facts.symbols.associate("python", call.function)))(*values)
    return Const(result, BOOL) if call.function.result is BOOL else _wrapped(result)


@rule(Prim.ADD, Prim.SUB, Prim.MUL, Prim.DIV)
def integer_identities(b: Builder, call: Call) -> Atom | None:
    """Constants move to the right and merge, so that equal sizes are spelt alike."""
    if call.function.result is not INTEGER:
        return None
    match call:
        case Call(Prim.ADD, (x, Const(0))) | Call(Prim.MUL | Prim.DIV, (x, Const(1))):
            return x
        case Call(Prim.MUL, (_, Const(0) as zero)):
            return zero
        case Call(Prim.SUB, (x, y)) if x == y:
            return integer(0)
        case Call(Prim.SUB, (x, Const(int(c)))):
            return b.prim("add", x, _wrapped(-c))
        case Call(Prim.ADD | Prim.MUL as prim, (Const() as c, x)):
            return b.prim(prim.value, x, c)
        case Call(Prim.ADD, (x, Const(int(c)))):
            match b.op_of(x):
                case Call(Prim.ADD, (y, Const(int(d)))):
                    return b.prim("add", y, _wrapped(c + d))
    return None


@rule(Prim.EQ, Prim.NE, Prim.LT, Prim.GT, Prim.LTE, Prim.GTE)
def integer_comparisons(b: Builder, call: Call) -> Atom | None:
    """x = x;  0 <= i < n for the index i of a loop that counts to n"""
    left, right = call.args
    if left.type is not INTEGER:
        return None
    if left == right:
        return TRUE if call.prim in (Prim.EQ, Prim.LTE, Prim.GTE) else FALSE
    if call.prim in (Prim.LT, Prim.GTE) and not isinstance(left, Const):
        if right == integer(0) and b.is_non_negative(left):
            return TRUE if call.prim is Prim.GTE else FALSE
        if b.index_below.get(left) == right:
            return TRUE if call.prim is Prim.LT else FALSE
    return None


@rule(Prim.AND, Prim.OR)
def logic(b: Builder, call: Call) -> Atom | None:
    """and true x  =  x;  and false x  =  false;  dually for or"""
    for known, other in (call.args, call.args[::-1]):
        if isinstance(known, Const):
            return other if known.value == (call.prim is Prim.AND) else known
    return None


@rule(Prim.SELECT)
def select(b: Builder, call: Call) -> Atom | None:
    """$select true x y  =  x;  $select c x x  =  x;  $select c true false  =  c"""
    condition, then, otherwise = call.args
    condition = b.conditions.get(condition, condition)
    if isinstance(condition, Const):
        return then if condition.value else otherwise
    if (then, otherwise) == (TRUE, FALSE):
        return condition
    return then if then == otherwise else None


@rule(Prim.REQUIRE)
def require_true(b: Builder, call: Call) -> Atom | None:
    """$require true ...  =  ()"""
    return NOTHING if call.args[0] == TRUE else None


@rule(Prim.TO_FLOAT)
def float_of_constant(b: Builder, call: Call) -> Atom | None:
    """to_float 2  =  2.0"""
    match call.args:
        case (Const(int(value)),) if abs(value) <= 2**24:
            return Const(float(value), FLOAT)
    return None


@rule(Prim.ADD, Prim.MUL, Prim.DIV, Prim.NEG)
def float_identities(b: Builder, call: Call) -> Atom | None:
    """x + -0  =  x * 1  =  x / 1  =  -(-x)  =  x;  x * -1  =  -x"""
    first, *rest = call.args
    is_plain = rest and isinstance(first, Var) and isinstance(rest[0], Var)
    if is_plain or call.function.result is not FLOAT:
        return None
    match call:
        case Call(Prim.ADD, (x, y)) if NEGATIVE_ZERO in (x, y):
            return x if y == NEGATIVE_ZERO else y
        case Call(Prim.MUL | Prim.DIV, (x, one)) if one == ONE:
            return x
        case Call(Prim.MUL, (one, x)) if one == ONE:
            return x
        case Call(Prim.MUL, (x, y)) if _MINUS_ONE in (x, y):
            return b.prim("neg", x if y == _MINUS_ONE else y)
        case Call(Prim.NEG, (Const(float(value)),)):
            return Const(-value, FLOAT)
        case Call(Prim.NEG, (x,)):
            match b.op_of(x):
                case Call(Prim.NEG, (y,)):
                    return y
    return None


def _is_moderate(atom: Atom) -> bool:
    """Whether this is a constant that is neither zero nor infinite in any precision."""
    return (
        isinstance(atom, Const) and isinstance(atom.value, float) and 1e-30 < abs(atom.value) < 1e30
    )


@rule(Prim.SCALE, Prim.OVER, Prim.BOTH)
def strong_zeros(b: Builder, call: Call) -> Atom | None:
    """$scale 0 x  =  0;  $scale d x  =  d * x  where d is not 0, or x is surely finite"""
    d, x = call.args
    if b.is_zero(d) or (call.prim is Prim.BOTH and b.is_zero(x)):
        return ZERO[FLOAT]
    if call.prim is Prim.BOTH and _is_moderate(d):
        return b.prim("mul", d, x)
    if _is_moderate(d) or _is_moderate(x):
        return b.prim("div" if call.prim is Prim.OVER else "mul", d, x)
    return None


@rule(Prim.PLUS)
def plus_of_scalars(b: Builder, call: Call) -> Atom | None:
    """$plus 0 x  =  x"""
    left, right = call.args
    if isinstance(left.type, Tensor):
        return None
    if b.is_zero(left) or b.is_zero(right):
        return right if b.is_zero(left) else left
    return b.prim("add", left, right) if left.type is INTEGER else None


@rule(Prim.DUP, Prim.ELIM)
def sharing(b: Builder, call: Call) -> Atoms:
    """dup x  =  (x, x);  elim x  =  ()"""
    if call.prim is Prim.ELIM:
        return (NOTHING,)
    return call.args * (len(call.function.result_leaves) // len(call.args))


@rule(Prim.POW)
def small_powers(b: Builder, call: Call) -> Atom | None:
    """x^0  =  1;  x^1  =  x;  x^2  =  x * x"""
    match call.args:
        case (_, Const(0)):
            return ONE
        case (x, Const(1)):
            return x
        case (x, Const(2)):
            return b.prim("mul", x, x)
    return None
