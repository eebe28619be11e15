"""`($with "checkpoint" e)`: trade time for memory in the reverse of a sequential loop.

    loop n f   =>   loop (n / s) (λa. loop s (λb. f (a * s + b)))      where s is about √n

The inner loop is marked to be recomputed. The tape then holds one state per segment, and the
states of one segment at a time; the forward pass runs twice.

If n is not known beforehand, each segment is a step longer than the one before. Wherever the loop
stops, there have been about √2n segments, and none was longer than that.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ksc.ad.tape import RECOMPUTE
from ksc.lang.ir import (
    TRUE,
    Atom,
    Body,
    Carry,
    Directive,
    Loop,
    More,
    Slot,
    Stack,
    Sum,
    Var,
    integer,
    walk,
)
from ksc.lang.types import BOOL, INTEGER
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
        marks = (*(each for each in old.directives if each.kind != "checkpoint"), RECOMPUTE)
        self.facts.remark(self.span, "checkpointed: n steps run as √n segments, each of them twice")
        if old.count is None:
            return self._growing_segments(old, env, marks)
        return self._equal_segments(old, self.mapped([old.count], env)[0], env, marks)

    def _equal_segments(
        self, old: Loop, count: Atom, env: Env, marks: tuple[Directive, ...]
    ) -> Atoms:
        root = self.prim("to_integer", self.prim("sqrt", self.prim("to_float", count)))
        length = self.prim("add", root, integer(1))
        segments = self.prim("div", self.prim("add", count, root), length)
        outer = self._outer_slots(old.slots, env)

        def segment(number: Var) -> Atoms:
            start = self.prim("mul", number, length)
            steps = self.prim("min", length, self.prim("sub", count, start))

            def step(offset: Var) -> Atoms:
                env[old.index] = self.prim("add", start, offset)
                return self.copy(old.body, env)

            return self.loop(steps, self._inner_slots(old.slots, outer, env), step, marks)

        def place(index: Atom) -> Atoms:
            return self.prim("div", index, length), self.prim("mod", index, length)

        return self._joined(old.slots, self.loop(segments, outer, segment), count, place, env)

    def _growing_segments(self, old: Loop, env: Env, marks: tuple[Directive, ...]) -> Atoms:
        own, done = old.slots[1:], Var("done", INTEGER)
        outer = self._outer_slots(own, env)

        def segment(number: Var) -> Atoms:
            def step(offset: Var) -> Atoms:
                env[old.index] = self.prim("add", done, offset)
                goes_on, *results = self.copy(old.body, env)
                return self.prim("and", goes_on, self.prim("lt", offset, number)), goes_on, *results

            inner = [Carry(Var("goes_on", BOOL), TRUE), *self._inner_slots(own, outer, env)]
            steps, goes_on, *results = self._while(inner, step, marks)
            return goes_on, self.prim("add", done, steps), *results

        def place(index: Atom) -> Atoms:
            return self.call(self.primitive("$in_triangle", [index]), [index])

        _, count, *outs = self._while([Carry(done, integer(0)), *outer], segment, ())
        return count, *self._joined(own, outs, count, place, env)

    def _while(
        self, slots: Sequence[Slot], body: Callable[[Var], Atoms], marks: tuple[Directive, ...]
    ) -> Atoms:
        index = Var("i", INTEGER)
        with self.loop_scope(None, index, slots) as scope:
            block = scope.block(body(index))
        return self.bind_loop(Loop(None, index, (More(), *slots), block, marks))

    def _outer_slots(self, slots: Sequence[Slot], env: Env) -> list[Slot]:
        return [Stack() if isinstance(s, Stack) else self.copy_slot(s, env) for s in slots]

    def _inner_slots(self, slots: Sequence[Slot], outer: Sequence[Slot], env: Env) -> list[Slot]:
        return [self._inner_slot(*pair, env) for pair in zip(slots, outer, strict=True)]

    def _inner_slot(self, old: Slot, outer: Slot, env: Env) -> Slot:
        match old, outer:
            case Carry(param, _, keeps_shape), Carry(state):
                fresh = env[param] = Var(param.name, param.type)
                return Carry(fresh, state, keeps_shape)
            case Sum(), Sum(init):
                return Sum(init and self.zero_like(init))
        return self.copy_slot(old, env)

    def _joined(
        self,
        slots: Sequence[Slot],
        outs: Sequence[Atom],
        count: Atom,
        place: Callable[[Atom], Atoms],
        env: Env,
    ) -> Atoms:
        """A stack of segments becomes one of steps. `place` gives a segment and an offset."""

        def whole(segments: Atom, slot: Slot) -> Atom:
            def row(index: Var) -> list[Atom]:
                number, offset = place(index)
                return [self.prim("$at", offset, self.prim("$at", number, segments))]

            return self.loop(count, [self.copy_slot(slot, env)], row)[0]

        pairs = zip(outs, slots, strict=True)
        return tuple(whole(out, slot) if isinstance(slot, Stack) else out for out, slot in pairs)
