"""Rewrites of updates."""

from __future__ import annotations

from ksc.lang.ir import Atom, Binding, Call, If
from ksc.lang.prims import WRITES, Prim
from ksc.lang.types import BOOL, FLOAT, INTEGER, Tensor, depth, is_flat, row_type
from ksc.opt.builder import Builder, rule
from ksc.opt.freshness import is_fresh
from ksc.opt.rules.shapes import known_extents


@rule(Prim.MOVE, Prim.COPY)
def erase_mark(b: Builder, call: Call) -> Atom:
    """$move t  =  $copy t  =  t"""
    return call.args[0]


@rule(Prim.AT)
def read_of_write(b: Builder, call: Call) -> Atom | None:
    """($set t x i)[i]  =  x  for a scalar x, if i is in range"""
    array, leading = b.path_to(call.args[1])
    match b.op_of(array):
        case Call(Prim.SET, (old, value, *path)) if path == [*leading, call.args[0]]:
            if is_flat(old.type) and value.type in (FLOAT, INTEGER, BOOL):
                for axis, index in enumerate(path):
                    value = b.if_inside(index, b.size(old, axis), value)
                return value
    return None


@rule(Prim.SET)
def accumulation(b: Builder, call: Call) -> Atom | None:
    """$set t (t[i] + x) i  =  $add_at t x i,  and likewise for t[i] - x"""
    array, value, *path = call.args
    if value.type not in (FLOAT, INTEGER):
        return None
    place = array, tuple(path)
    match b.op_of(value):
        case Call(Prim.ADD | Prim.PLUS, (old, term)) if b.path_to(old) == place:
            return b.prim("$add_at", array, term, *path)
        case Call(Prim.ADD | Prim.PLUS, (term, old)) if b.path_to(old) == place:
            return b.prim("$add_at", array, term, *path)
        case Call(Prim.SUB, (old, term)) if b.path_to(old) == place:
            return b.prim("$add_at", array, b.prim("neg", term), *path)
    return None


@rule(Prim.SET, Prim.REPLACE)
def write_within_row(b: Builder, call: Call) -> Atom | None:
    """$set t ($set r x j) i  =  $set ($set t r i) x i j  where r is a version of t[i]"""
    _, row, *path = call.args
    match b.op_of(row):
        case Call(Prim() as prim, (old, value, *rest)) if prim in WRITES and puts_back(b, call):
            array = with_row(b, call, old)
            if prim is Prim.REPLACE:
                return _replace_as(b, call, array, value, *path, *rest)
            return b.prim(prim.value, array, value, *path, *rest)
    return None


def with_row(b: Builder, write: Call, version: Atom) -> Atom:
    """A write that puts a row back, with another version of the row. The first changes nothing."""
    array, _, *path = write.args
    is_first = b.path_to(version)[0] is array
    return array if is_first else b.call(write.function, (array, version, *path))[0]


def puts_back(b: Builder, write: Call) -> bool:
    """Whether its row comes from the same place, by writes and by branches with no other result."""
    array, row, *path = write.args
    pending, seen = [row], {row}
    while pending:
        match b.op_of(row := pending.pop()):
            case Call(prim, (old, *_)) if prim in WRITES:
                earlier = {old}
            case If(_, then, otherwise) as op if len(then.results) == 1:
                if b.facts.prints(Binding((), op, None)):
                    return False
                earlier = {*then.results, *otherwise.results}
            case _ if b.path_to(row) == (array, tuple(path)):
                continue
            case _:
                return False
        pending += earlier - seen
        seen |= earlier
    return True


def _replace_as(b: Builder, outer: Call, array: Atom, row: Atom, *path: Atom) -> Atom:
    """`$replace` keeps its declared types, however its operands have narrowed."""
    whole = part = outer.function.result
    for _ in path:
        part = row_type(part)
    function = b.facts.symbols.builtin("$replace", (whole, part, *[INTEGER] * len(path)))
    return b.call(function, (array, row, *path))[0]


@rule(Prim.REPLACE)
def row_of_the_same_shape(b: Builder, call: Call) -> Atom | None:
    """$replace t x i  =  $set t x i  where t is rectangular, and x is known to fit"""
    array, row, *path = call.args
    if not (is_flat(array.type) and is_flat(row.type)):
        return None
    extents = tuple(b.size(array, axis) for axis in range(len(path), depth(array.type)))
    return b.prim("$set", *call.args) if known_extents(b, row) == extents else None


@rule(Prim.ADD_AT)
def addition_of_zero(b: Builder, call: Call) -> Atom | None:
    """$add_at t 0  =  t"""
    array, value, *path = call.args
    is_idle = not path and _is_zero_like(b, value, array)
    return array if is_idle else None


def _is_zero_like(b: Builder, term: Atom, array: Atom) -> bool:
    return b.is_zero(term) and term == b.zero_like(array)


@rule(Prim.ADD_AT)
def addition_of_onehot(b: Builder, call: Call) -> Atom | None:
    """$add_at t ($onehot z j x) i  =  $add_at t x i j,  also within a sum of terms"""
    array, term, *path = call.args
    match b.op_of(term):
        case Call(Prim.ONEHOT, (_, index, row)):
            return b.prim("$add_at", array, row, *path, index)
        case Call(Prim.PLUS, terms) if isinstance(term.type, Tensor):
            for other, hot in (terms, terms[::-1]):
                if isinstance(op := b.op_of(hot), Call) and op.prim is Prim.ONEHOT:
                    return b.prim("$add_at", b.prim("$add_at", array, other, *path), hot, *path)
    return None


@rule(Prim.ADD_AT)
def addition_to_new_array(b: Builder, call: Call) -> Atom | None:
    """$add_at t x  =  t + x  where t is zero, or has just been made"""
    array, term, *path = call.args
    if path or (isinstance(op := b.op_of(array), Call) and op.prim in WRITES):
        return None
    is_new = b.is_zero(array) or is_fresh(b, array, b.scopes[-1].defined)
    return b.prim("$plus", array, term) if is_new else None
