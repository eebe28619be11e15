"""`($with "checkpoint" e)`: trade time for memory in the reverse of a sequential loop.

    loop n f   =>   loop (n / s) (λa. loop s (λb. f (a * s + b)))      where s is about √n

The inner loop is marked to be recomputed. The tape then holds one state per segment, and the
states of one segment at a time; the forward pass runs twice.
"""

from __future__ import annotations

from ksc.ad.tape import RECOMPUTE
from ksc.lang.errors import CompileError
from ksc.lang.ir import Atom, Body, Carry, Loop, Slot, Stack, Sum, Var, integer, walk
from ksc.opt.builder import Atoms
from ksc.opt.facts import Facts
from ksc.opt.simplify import Env, Simplifier


def segment_checkpoints(body: Body, facts: Facts) -> Body:
    if not any(isinstance(each.op, Loop) and _is_marked(each.op) for each in walk(body.block)):
        return body
    b = _Segmenter(facts, body.params)
    return b.body(body.params, b.copy(body.block, {}))


def _is_marked(loop: Loop) -> bool:
    return any(directive.kind == "checkpoint" for directive in loop.directives)


class _Segmenter(Simplifier):
    def copy_loop(self, old: Loop, env: Env, hints: list[str]) -> Atoms:
        if not _is_marked(old):
            return super().copy_loop(old, env, hints)
        others = tuple(directive for directive in old.directives if directive.kind != "checkpoint")
        if old.count is None:
            raise CompileError(
                "cannot checkpoint this loop: its number of steps is not known before it runs; "
                "write it as a fold",
                next(each.span for each in old.directives if each not in others),
            )
        self.facts.remark(self.span, "checkpointed: n steps run as √n segments, each of them twice")
        count = env.get(old.count, old.count) if isinstance(old.count, Var) else old.count
        root = self.prim("to_integer", self.prim("sqrt", self.prim("to_float", count)))
        length = self.prim("add", root, integer(1))
        segments = self.prim("div", self.prim("add", count, root), length)
        outer = [Stack() if isinstance(s, Stack) else self.copy_slot(s, env) for s in old.slots]

        def segment(number: Var) -> Atoms:
            start = self.prim("mul", number, length)
            steps = self.prim("min", length, self.prim("sub", count, start))
            inner = [self._inner_slot(*pair, env) for pair in zip(old.slots, outer, strict=True)]

            def step(offset: Var) -> Atoms:
                env[old.index] = self.prim("add", start, offset)
                return self.copy(old.body, env)

            return self.loop(steps, inner, step, (*others, RECOMPUTE))

        outs = self.loop(segments, outer, segment)
        return tuple(
            self._joined(out, count, length, self.copy_slot(slot, env))
            if isinstance(slot, Stack)
            else out
            for slot, out in zip(old.slots, outs, strict=True)
        )

    def _inner_slot(self, old: Slot, outer: Slot, env: Env) -> Slot:
        match old, outer:
            case Carry(param, _, keeps_shape), Carry(state):
                fresh = env[param] = Var(param.name, param.type)
                return Carry(fresh, state, keeps_shape)
            case Sum(), Sum(init):
                return Sum(init and self.zero_like(init))
        return self.copy_slot(old, env)

    def _joined(self, segments: Atom, count: Atom, length: Atom, slot: Slot) -> Atom:
        def row(index: Var) -> list[Atom]:
            segment = self.prim("$at", self.prim("div", index, length), segments)
            return [self.prim("$at", self.prim("mod", index, length), segment)]

        return self.loop(count, [slot], row)[0]
