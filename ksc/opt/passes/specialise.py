"""Give a program about points in space a version for three dimensions, and one for two.

    e   =>   if d = 3 then e[d := 3] else if d = 2 then e[d := 2] else e

The loops over d then unroll, a point's arrays become scalars, and the loop over points can have the
lanes. The whole body is copied, so that its last version is just what it was. Each of the others
tests every size that it fixes, and so is right whatever `dimensions` has guessed.
"""

from __future__ import annotations

from collections.abc import Sequence

from ksc.lang.ir import TRUE, Atom, Block, Body, Const, Function, Loop, Var, walk
from ksc.opt.builder import Atoms
from ksc.opt.dimensions import DIMENSIONS, find_dimension
from ksc.opt.facts import Facts
from ksc.opt.simplify import Env, Simplifier

_LARGEST_BODY = 1500  # bindings; it bounds compile time


def specialise(body: Body, facts: Facts) -> Body:
    """A directive may need loops that a version would unroll, so it keeps a body as it is."""
    directives = (x.op.directives for x in walk(body.block) if isinstance(x.op, Loop))
    if body.block.size > _LARGEST_BODY or any(directives) or not (d := find_dimension(body, facts)):
        return body
    facts.remark(d.span, "taken for geometry: there are versions for 2 and for 3 dimensions")
    b = _Specialiser(facts, body.params)
    return b.body(body.params, b.versions(body.block, b.copy(d.sizes, {}), DIMENSIONS))


class _Specialiser(Simplifier):
    def __init__(self, facts: Facts, params: Sequence[Var]) -> None:
        super().__init__(facts, params)
        self._fixed: Env = {}

    def versions(self, block: Block, sizes: Atoms, values: Sequence[Const]) -> Atoms:
        if not values:
            return self.copy(block, {})
        value, *rest = values
        test: Atom = TRUE
        for size in sizes:
            test = self.prim("and", test, self.prim("eq", size, value))
        fixed: Env = {size: value for size in sizes if isinstance(size, Var)}
        return self.branch(
            test, lambda: self._version(block, fixed), lambda: self.versions(block, sizes, rest)
        )

    def _version(self, block: Block, fixed: Env) -> Atoms:
        self._fixed = fixed
        results = self.copy(block, dict(fixed))
        self._fixed = {}
        return results

    def call(self, function: Function, args: Sequence[Atom], hints: Sequence[str] = ()) -> Atoms:
        """A size that is computed again, by the body or by a rule, comes out as the same atom."""
        return self.mapped(super().call(function, args, hints), self._fixed)
