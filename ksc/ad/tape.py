"""Store or recompute: what the reverse of a block gets from its forward pass.

Cheap values are computed again from what the reverse has anyway. Costly ones are stored, and so
is a scalar whose recomputation would need more stored than the scalar itself.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import dataclass

from ksc.lang.ir import (
    ZERO,
    Atom,
    Binding,
    Block,
    Call,
    Directive,
    If,
    Loop,
    Stack,
    Var,
    reads,
    walk,
)
from ksc.lang.prims import WRITES
from ksc.lang.types import BOG, Tensor
from ksc.opt.dead import prune
from ksc.opt.facts import COSTLY, Facts
from ksc.opt.simplify import Simplifier

RECOMPUTE = Directive("recompute", None, None)  # marks a loop whose outputs are never stored
_UNNAMED = "an intermediate value"


@dataclass(frozen=True, slots=True)
class Tape:
    """`reverse` starts with the recomputed bindings, and has the `stored` variables free."""

    stored: tuple[Var, ...]
    reverse: Block


def plan_tape(
    forward: Block,
    unsaved: Collection[Var],
    reverse: Block,
    facts: Facts,
    volatile: Set[Atom] = frozenset(),
) -> Tape:
    """`unsaved` are parameters of the forward block that the reverse gets only from the tape.

    What reads a `volatile` array cannot run again: see Note [Overwritten arrays].
    """
    reverse = prune(reverse, facts)
    storable = _worth_storing(forward, unsaved, reverse.free, facts, volatile)
    needed = _needed(forward, storable, reverse.free, facts)
    prologue = []
    for binding in forward.bindings:
        if outs := [out for out in binding.outs if out in needed and out not in storable]:
            prologue.append(_only(binding, outs, facts).bindings[0])
    # A loop that runs again may remake what was stored of it, to get at its other outputs.
    remade = {out for binding in prologue for out in binding.outs}
    stored = tuple(var for var in reversed(needed) if var in storable and var not in remade)
    return Tape(stored, Block((*prologue, *reverse.bindings), reverse.results))


def _worth_storing(
    forward: Block,
    unsaved: Collection[Var],
    wanted: Collection[Var],
    facts: Facts,
    volatile: Set[Atom],
) -> set[Var]:
    """The variables that are stored if the reverse needs them. Any other is computed again."""
    # For each variable, what would have to be stored for its sake, beyond what is stored anyway.
    extra: dict[Var, frozenset[Var]] = {}
    storable: set[Var] = set()

    def store(var: Var) -> None:
        storable.add(var)
        extra[var] = frozenset() if var in wanted else frozenset([var])

    for param in unsaved:
        store(param)
    for binding in forward.bindings:
        inputs = frozenset().union(*[extra.get(var, ()) for var in reads(binding.op)])
        for position, out in enumerate(binding.outs):
            is_smaller = len(inputs) > 1 and not isinstance(out.type, Tensor)  # than its inputs
            if is_smaller or not _is_cheap(binding, position, facts, volatile):
                store(out)
            elif out in wanted:
                extra.update(dict.fromkeys([out, *inputs], frozenset()))
            else:
                extra[out] = inputs
    return storable


def _needed(
    forward: Block, storable: set[Var], wanted: Collection[Var], facts: Facts
) -> dict[Var, None]:
    """The wanted variables, and all that goes into those of them that are computed again."""
    definition = {out: binding for binding in forward.bindings for out in binding.outs}
    needed: dict[Var, None] = {}
    pending, seen = list(wanted), set(wanted)
    while pending:
        needed[var := pending.pop()] = None
        if var in definition and var not in storable:
            inputs = _only(definition[var], [var], facts).free
            pending += [each for each in inputs if each not in seen]
            seen.update(inputs)
    return needed


def describe_tape(forward: Block, tape: Tape) -> Iterator[str]:
    """For `ksc explain`, of a loop's body. The compiler's own primitives go unmentioned."""

    def name(binding: Binding) -> str:
        if not isinstance(op := binding.op, Call):
            return "an inner loop" if isinstance(op, Loop) else "a branch"
        word = op.function.name.base.name
        return _UNNAMED if word.startswith("$") else f"`{word}`"

    makers = {out: name(binding) for binding in forward.bindings for out in binding.outs}
    stored = dict.fromkeys(makers.get(var, "its state") for var in tape.stored)
    remade = [makers.get(out) for binding in tape.reverse.bindings for out in binding.outs]
    again = dict.fromkeys(each for each in remade if each and each != _UNNAMED)
    yield f"stored for its reverse, at each step: {', '.join(stored) or 'nothing'}"
    if again:
        yield f"recomputed in its reverse: {', '.join(again)}"


def _only(binding: Binding, outs: Sequence[Var], facts: Facts) -> Block:
    block = Block((binding,), tuple(outs))
    return block if isinstance(binding.op, Call) else prune(block, facts, keep_effects=False)


def _is_cheap(binding: Binding, position: int, facts: Facts, volatile: Set[Atom]) -> bool:
    """Whether an output costs about as much to compute as to load."""
    match binding.op:
        case Loop(directives=directives) if RECOMPUTE in directives:
            return True
        case Loop(_, _, slots) if not isinstance(slots[position], Stack):
            return False
    for inner in walk(_only(binding, [binding.outs[position]], facts)):
        match inner.op:
            case op if volatile and not volatile.isdisjoint(reads(op)):
                return False
            case Call(prim) if prim in WRITES or facts.cost(inner) >= COSTLY:
                return False
            case Loop(_, _, slots) if not all(isinstance(slot, Stack) for slot in slots):
                return False
    return True


def boxed(b: Simplifier, saved: Sequence[Atom]) -> Atom:
    """A box of values. Most calls of a recursion are its base case, which often needs none."""

    def full() -> list[Atom]:
        return [b.prim("$box", *saved) if saved else ZERO[BOG]]

    match list({b.op_of(atom) for atom in saved}):
        case [If(condition, then, otherwise)]:
            for arm in (then, otherwise):
                given = [arm.results[b.position_of(v)] for v in saved if isinstance(v, Var)]
                if all(atom == b.placeholder(atom.type) for atom in given):
                    arms = (lambda: [ZERO[BOG]]), full
                    return b.branch(condition, *(arms if arm is then else arms[::-1]))[0]
    return full()[0]
