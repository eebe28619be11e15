"""`replace:CLASS`: call a function's associate in its place.

    f x   =>   g x      where (assoc CLASS f g)

Note [Associates that call their subject]
A careful `g` often falls back on `f`, and replacing that call would make `g` call itself for ever.
So calls are left alone in `g` and in all that it calls. That code is known by its places as well
as by its functions, since places survive inlining and differentiation.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ksc.lang.editing import with_blocks
from ksc.lang.errors import CompileError, Span
from ksc.lang.ir import Binding, Block, Body, Call, Function, Origin, walk
from ksc.lang.names import DerivedFun
from ksc.lang.symbols import Symbols


class Replacer:
    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self._code: dict[Function, set[Function | Span]] = {}

    def is_replaceable(self, function: Function, kinds: Sequence[str]) -> bool:
        return any(isinstance(self.symbols.associate(kind, function), Function) for kind in kinds)

    def replaced(self, body: Body, owner: Function | None, kinds: Sequence[str]) -> Body:
        """The very same body, if nothing in it is replaced."""
        for kind in kinds:
            calls = {
                binding: Call(target, call.args)
                for binding, call in _calls(body)
                if (target := self._target(kind, call.function, owner, binding.span))
                is not call.function
            }
            if calls:
                body = Body(body.params, with_calls(body.block, calls))
        return body

    def _target(
        self, kind: str, function: Function, owner: Function | None, span: Span | None
    ) -> Function:
        """The end of a chain of associates. See Note [Associates that call their subject]."""
        chain = [function]
        while isinstance(link := self.symbols.associate(kind, chain[-1]), Function):
            if link in chain:  # loading finds the cycles of plain functions, but not of schemas
                cycle = " -> ".join(str(each.name) for each in [*chain, link])
                raise CompileError(f"the class `{kind}` has a cycle: {cycle}", span)
            if owner in self.code_of(link) or span in self.code_of(link):
                break
            chain.append(link)
        return chain[-1]

    def code_of(self, root: Function) -> set[Function | Span]:
        """A function, all that it calls, and the places of their calls."""
        if root not in self._code:
            found: set[Function | Span] = set()
            pending = [root]
            while pending:
                if (function := pending.pop()) in found:
                    continue
                found.add(function)
                if function.origin is Origin.DERIVED:  # its body may be waiting for this answer
                    pending.append(self.symbols.lookup(DerivedFun((), function.name.base)))
                elif function.body:
                    pending += [call.function for _, call in _calls(function.body)]
                    found.update(each.span for each, _ in _calls(function.body) if each.span)
            self._code[root] = found
        return self._code[root]


def _calls(body: Body) -> Iterator[tuple[Binding, Call]]:
    return ((each, each.op) for each in walk(body.block) if isinstance(each.op, Call))


def with_calls(block: Block, calls: dict[Binding, Call]) -> Block:
    """The block, with a call in place of the operation of some bindings."""

    def changed(binding: Binding) -> Binding:
        if binding in calls:
            return replace(binding, op=calls[binding])
        return with_blocks(binding, lambda inner: with_calls(inner, calls))

    return Block(tuple(map(changed, block.bindings)), block.results)
