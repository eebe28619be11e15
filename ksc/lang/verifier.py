"""Checks of the core IR's invariants. A failure is a fault of the compiler, not of the program."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from ksc.lang import ir
from ksc.lang.errors import CompilerBug
from ksc.lang.ir import Atom, Binding, Block, Body, Call, Carry, If, Loop, More, Stack, Sum, Var
from ksc.lang.prims import Prim
from ksc.lang.types import (
    BOOL,
    INTEGER,
    Type,
    conforms,
    flattened,
    leaves,
    rank_of,
    stacked_type,
)


def verify(body: Body, stage: str) -> None:
    """Each variable is bound once and read only in scope, and types agree up to `conforms`."""
    verifier = _Verifier(stage)
    verifier.block(body.block, body.params)


class _Verifier:
    def __init__(self, stage: str) -> None:
        self.stage = stage
        self.ever_bound: set[Var] = set()
        self.in_scope: set[Var] = set()
        self.current: Binding | None = None

    def fault(self, cause: str) -> CompilerBug:
        where = ""
        if self.current:
            op = self.current.op
            what = op.function.name if isinstance(op, Call) else type(op).__name__
            names = " ".join(out.name for out in self.current.outs)
            where = f", in ({names}) = {what} at {self.current.span}"
        return CompilerBug(f"after {self.stage}: {cause}{where}")

    def bind(self, variables: Iterable[Var]) -> None:
        for var in variables:
            if var in self.ever_bound:
                raise self.fault(f"`{var.name}` is bound twice")
            if leaves(var.type) != (var.type,):
                raise self.fault(f"`{var.name}` has the type {var.type}, which is not a leaf")
            self.ever_bound.add(var)
            self.in_scope.add(var)

    def read(self, atoms: Iterable[Atom]) -> list[Type]:
        types = []
        for atom in atoms:
            if isinstance(atom, Var) and atom not in self.in_scope:
                raise self.fault(f"`{atom.name}` is not in scope")
            types.append(atom.type)
        return types

    def agree(self, what: str, actual: Sequence[Type], expected: Sequence[Type]) -> None:
        if len(actual) != len(expected) or not all(map(conforms, actual, expected)):
            have, want = (" ".join(map(str, types)) for types in (actual, expected))
            raise self.fault(f"{what}: ({have}) does not conform to ({want})")

    def block(self, block: Block, params: Sequence[Var] = ()) -> list[Type]:
        outer = self.current
        self.bind(params)
        for binding in block.bindings:
            self.current = binding
            self.binding(binding)
            self.bind(binding.outs)
        self.current = outer
        results = self.read(block.results)
        self.in_scope.difference_update(params, *(binding.outs for binding in block.bindings))
        return results

    def binding(self, binding: Binding) -> None:
        op, outs = binding.op, [out.type for out in binding.outs]
        operands = self.read(ir.operands(op))
        match op:
            case Call():
                self.agree("operands", operands, op.function.arg_leaves)
                self.agree("results", op.function.result_leaves, outs)
            case If(_, then, otherwise):
                self.agree("condition", operands, [BOOL])
                self.agree("first branch", self.block(then), outs)
                self.agree("second branch", self.block(otherwise), outs)
            case Loop():
                self.loop(op, outs)

    def loop(self, loop: Loop, outs: Sequence[Type]) -> None:
        mores = [k for k, slot in enumerate(loop.slots) if isinstance(slot, More)]
        if mores != ([0] if loop.count is None else []):
            raise self.fault("a loop has either a count, or More as its first slot")
        self.agree(
            "index and count", [loop.index.type, (loop.count or loop.index).type], [INTEGER] * 2
        )
        results = self.block(loop.body, ir.loop_params(loop))
        if not len(results) == len(loop.slots) == len(outs):
            counts = f"{len(results)} results, {len(loop.slots)} slots and {len(outs)} outputs"
            raise self.fault(f"a loop has {counts}")
        for slot, result, out in zip(loop.slots, results, outs, strict=True):
            match slot:
                case More():
                    self.agree("more", [result, INTEGER], [BOOL, out])
                case Carry(param, init):
                    self.agree("carry", [init.type, result, param.type], [param.type] * 2 + [out])
                case Sum(init):  # adding to `init` checks that a term has its shape
                    self.agree("sum", [(init.type if init else result)], [out])
                    self.agree("sum", [flattened(result)], [flattened(out)])
                case Stack(extents):
                    self.agree("extents", [e.type for e in extents], [INTEGER] * len(extents))
                    if not rank_of(result) >= len(extents) == rank_of(out) - 1:
                        raise self.fault(f"{len(extents)} extents cannot stack {result} as {out}")
                    self.agree("stack", [stacked_type(result, regular=bool(extents))], [out])


def verify_single_use(body: Body) -> None:
    """Each variable is read exactly once on every path.

    An `if` or a loop reads each variable that it captures once, and each of its blocks must then
    use that variable once. Nothing needs to read the result of `elim`.
    """
    _check_uses(body.block, body.params)


def _check_uses(block: Block, given: Sequence[Var]) -> None:
    uses = Counter(atom for atom in block.results if isinstance(atom, Var))
    available = list(given)
    for binding in block.bindings:
        op = binding.op
        uses.update(ir.reads(op))
        own = ir.loop_params(op) if isinstance(op, Loop) else []
        for inner in ir.blocks(op):
            _check_uses(inner, [*own, *ir.captures(op)])
        discards = isinstance(op, Call) and (op.function.made_from or op.function).prim is Prim.ELIM
        available += [out for out in binding.outs if not discards]
    for var in available:
        if uses[var] != 1:
            raise CompilerBug(f"not in single use form: `{var.name}` is used {uses[var]} times")
