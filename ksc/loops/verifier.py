"""Checks of the loop IR's invariants. A failure is a fault of the compiler, not of the program."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Enum, auto

from ksc.lang.errors import CompilerBug
from ksc.lang.prims import Prim
from ksc.lang.types import BOOL, FLOAT, INTEGER, STRING, UNIT, Tensor, Type, depth, scalar_of
from ksc.loops import ops
from ksc.loops.affine import Affine, Reg
from ksc.loops.divergence import Divergence, divergence
from ksc.loops.ir import (
    Alloc,
    Assign,
    Check,
    Declare,
    For,
    If,
    Invoke,
    Let,
    Load,
    Operand,
    Parallel,
    Procedure,
    Product,
    Signature,
    Statement,
    Statements,
    Store,
    Test,
    defined,
    inputs,
    is_vector,
    loaded_type,
    type_of,
)
from ksc.loops.ops import Shape, Sort
from ksc.loops.printer import print_procedures

_TESTED: dict[Test, tuple[Type, ...]] = {
    Test.INDEX: (INTEGER, INTEGER),
    Test.EXTENT: (INTEGER,),
    Test.SAME_SIZE: (INTEGER, INTEGER),
    Test.REQUIRE: (BOOL, STRING, INTEGER, INTEGER),
}


class _Kind(Enum):
    """What may be done to a register in scope, beside reading it."""

    CONSTANT = auto()
    VARIABLE = auto()  # assign it
    WRITABLE = auto()  # store to the buffer
    SUMMABLE = auto()  # only add to the buffer


_BUFFERS = {
    ops.DATA_TO_ADD_TO: _Kind.SUMMABLE,
    ops.DATA_TO_UPDATE: _Kind.WRITABLE,
    ops.GROW: _Kind.WRITABLE,
}


class _Fault(Exception):
    pass


def verify(procedure: Procedure, stage: str) -> None:
    """Scopes, single assignment, types and lanes, canonical maps, and who may write what."""
    signature, verifier = procedure.signature, _Verifier()
    try:
        verifier.define(signature.params, _Kind.CONSTANT)
        verifier.define(signature.results, _Kind.VARIABLE)
        verifier.block(procedure.body)
        assigned = {each.reg for each in procedure.body if isinstance(each, Assign)}
        _require(assigned.issuperset(signature.results), "a result is not assigned")
    except _Fault as fault:
        culprit = print_procedures([Procedure(signature, verifier.current)]).split("\n")[1].strip()
        raise CompilerBug(f"after {stage}, in {signature.function}: {fault}: {culprit}") from None


def _require(holds: object, cause: str) -> None:
    if not holds:
        raise _Fault(cause)


class _Verifier:
    def __init__(self) -> None:
        self.scope: dict[Reg, _Kind] = {}
        self.current: Statements = ()
        self.within: set[str] = set()  # "threads" and "lanes"

    def define(self, regs: Iterable[Reg], kind: _Kind) -> None:
        for reg in regs:
            _require(reg not in self.scope, f"{reg.name} is defined twice")
            self.scope[reg] = kind

    def block(self, statements: Statements) -> None:
        outer = len(self.scope)
        for statement in statements:
            self.current = (statement,)
            self._operands(statement)
            self._statement(statement)
        self._leave(outer)

    def _leave(self, size: int) -> None:
        while len(self.scope) > size:
            self.scope.popitem()

    def _operands(self, statement: Statement) -> None:
        for operand in inputs(statement):
            if isinstance(operand, Affine):
                _require(operand.is_canonical(), "this is not a canonical affine map")
                is_integer = all(r.type is INTEGER and not r.pointer for r in operand.regs())
                _require(is_integer, "a map has a register that is no Integer")
            else:
                is_buffer = isinstance(operand, Reg) and operand.pointer
                _require(is_buffer or operand.type is not INTEGER, "an Integer is not a map")
        for reg in statement.reads:
            _require(reg in self.scope, f"{reg.name} is not in scope")

    def _statement(self, statement: Statement) -> None:
        match statement:
            case Let(reg, op, args):
                _check_signature(op, args, reg)
                self.define(defined(statement), _BUFFERS.get(op, _Kind.CONSTANT))
            case Declare(reg, init):
                _require(init is None or _fits(init, reg), "the types differ")
                self.define([reg], _Kind.VARIABLE)
            case Assign():
                self._assign(statement)
            case Alloc(buffer, extents):
                _require(buffer.pointer and not any(map(is_vector, extents)), "a faulty buffer")
                self.define([buffer], _Kind.WRITABLE)
            case Load(reg):
                _check_access(statement, reg)
                self.define([reg], _Kind.CONSTANT)
            case Store(buffer, _, value, accumulate):
                _check_access(statement, value)
                kind = self.scope[buffer]
                may_write = kind is _Kind.WRITABLE or (accumulate and kind is _Kind.SUMMABLE)
                _require(may_write, f"{buffer.name} may not be written")
            case Check(test, args, _, sweeps, mask):
                _require(tuple(map(type_of, args)) == _TESTED[test], "the types differ")
                _require(mask is None or _is_mask(mask), "a faulty mask")
                is_swept = any(step.constant != 0 for step, _ in sweeps)
                _require(test is Test.INDEX or not is_swept, "only an index can be swept")
            case For():
                self._loop(statement)
            case Parallel():
                self._parallel(statement)
            case Product():
                _require("lanes" not in self.within, "it lies within lanes")
                self.block(statement.nest)
            case If(condition, then, otherwise):
                _require(type_of(condition) is BOOL and not is_vector(condition), "a faulty test")
                self.block(then)
                self.block(otherwise)
            case Invoke(outs, callee, args):
                if isinstance(callee, Signature):
                    given, taken = (*args, *outs), (*callee.params, *callee.results)
                    agree = len(given) == len(taken) and all(map(_fits, given, taken))
                    _require(agree, "the callee has other types")
                self.define(outs, _Kind.CONSTANT)

    def _assign(self, assign: Assign) -> None:
        reg, reduction = assign.reg, assign.reduction
        _require(self.scope.get(reg) is _Kind.VARIABLE, f"{reg.name} may not be assigned here")
        _require(_fits(assign.value, reg), "the types differ")
        if reduction:
            is_number = reg.type in (FLOAT, INTEGER)
            _require(
                is_number and reduction in (Prim.ADD, Prim.MAX, Prim.MIN), "a faulty reduction"
            )

    def _loop(self, loop: For) -> None:
        _require(loop.index.is_index and loop.step > 0, "a faulty index")
        _require(not (is_vector(loop.start) or is_vector(loop.stop)), "the lanes' counts differ")
        if loop.count is None:
            is_flag = isinstance(loop.stop, Reg) and self.scope[loop.stop] is _Kind.VARIABLE
            _require(is_flag and type_of(loop.stop) is BOOL, "a faulty flag")
        _require(loop.keeps_heap or not loop.roots, "it has roots, but keeps no heap")
        outer, size = self.within, len(self.scope)
        if loop.vectors:
            can_widen = loop.count and isinstance(divergence(loop), Divergence)
            _require(can_widen and "lanes" not in outer, "it cannot run on lanes")
            self.within = outer | {"lanes"}
        self.define([loop.index], _Kind.CONSTANT)
        self.block(loop.body)
        self._leave(size)
        self.within = outer

    def _parallel(self, parallel: Parallel) -> None:
        """Its parts assign no outer register, but for their own copies of the reductions."""
        _require(not self.within, "it lies within lanes or threads")
        outer, self.within = self.scope, {"threads"}
        self.scope = {r: _Kind.CONSTANT if k is _Kind.VARIABLE else k for r, k in outer.items()}
        for reg, _ in parallel.reductions:
            _require(outer.get(reg) is _Kind.VARIABLE, f"{reg.name} may not be assigned here")
            self.scope[reg] = _Kind.VARIABLE
        self.define(parallel.part, _Kind.CONSTANT)
        self.define((private.copy for private in parallel.buffers), _Kind.SUMMABLE)
        self.block(parallel.body)
        self.scope, self.within = outer, set()


def _shape(operand: Operand) -> Shape:
    if isinstance(operand, Reg) and operand.pointer:
        return Shape.BUFFER
    if isinstance(type_of(operand), Tensor):
        return Shape.ARRAY
    return Shape.VECTOR if is_vector(operand) else Shape.SCALAR


def _scalar(operand: Operand) -> Type:
    return loaded_type(scalar_of(type_of(operand)))


def _fits(value: Operand, reg: Reg) -> bool:
    given, taken = type_of(value), reg.type
    is_alike = (depth(given), scalar_of(given)) == (depth(taken), scalar_of(taken))
    return is_alike and _shape(value) is _shape(reg)


def _is_mask(reg: Reg) -> bool:
    return reg.type is BOOL and _shape(reg) is Shape.VECTOR


def _check_access(access: Load | Store, value: Operand) -> None:
    buffer, lanes = access.buffer, access.lanes
    _require(buffer.pointer and buffer.type != UNIT, "this is no buffer")
    is_alike = depth(type_of(value)) == depth(buffer.type) and _scalar(value) == _scalar(buffer)
    _require(is_alike, "the element has another type")
    _require(is_vector(value) == bool(lanes or buffer.lanes), "the value has other lanes")
    _require(lanes or not is_vector(access.index), "a scalar access has a vector's index")
    _require(not (lanes and lanes.mask) or _is_mask(lanes.mask), "a faulty mask")


def _check_signature(op: ops.Op, args: Sequence[Operand], result: Reg | None) -> None:
    sorts = [*op.operands, *[op.rest] * (len(args) - len(op.operands))]
    _require(len(sorts) == len(args) and all(sorts), "the number of operands is wrong")
    _require((result is None) == (op.result is None), "the number of results is wrong")
    pairs: list[tuple[Sort | None, Operand]] = list(zip(sorts, args, strict=True))
    pairs += [(op.result, result)] if result else []
    is_widened = op.lanewise and result is not None and _shape(result) is Shape.VECTOR
    generic = set()
    for sort, operand in pairs:
        assert sort
        shape = Shape.VECTOR if is_widened else sort.shape
        _require(shape in (None, _shape(operand)), f"{op.name} takes and gives other shapes")
        _require(sort.scalar in (None, _scalar(operand)), f"{op.name} takes and gives other types")
        generic |= {_scalar(operand)} if sort.generic else set()
    _require(len(generic) < 2, f"the operands and the result of {op.name} differ in type")
    if (
        op.prim in (Prim.DIV, Prim.MOD)
        and op.result
        and op.result.scalar is INTEGER
        and op.lanewise
    ):
        divisor = args[1]
        is_safe = is_widened or (
            isinstance(divisor, Affine)
            and (divisor.constant not in (None, 0, -1) or (divisor - 1).is_natural)
        )
        _require(is_safe, "it may divide by zero")
