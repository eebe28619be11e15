"""`$implicit`, as a call of a function that has a residual. See Note [Roots]."""

from __future__ import annotations

from ksc.lang.editing import renamed
from ksc.lang.errors import Span
from ksc.lang.ir import Atom, Block, Body, Call, Var, helper


def root_of(residual: Body, solution: Atom, span: Span | None) -> Call:
    """($implicit (λy. r) s)  =  (g s x...),  where g gives s, and x... are free in the lambda"""
    (unknown,) = residual.params
    captured = [var for var in residual.block.free if var is not unknown]
    types = [unknown.type, *(var.type for var in captured)]

    def params() -> list[Var]:
        return [Var("solution", unknown.type), *(Var(var.name, var.type) for var in captured)]

    own, theirs = params(), params()
    code = renamed(residual.block, dict(zip(captured, theirs[1:], strict=True)))
    equation = helper("residual", [unknown.type, *types], [unknown.type])
    equation.define, equation.span = lambda: Body((unknown, *theirs), code), span
    root = helper("root", types, [unknown.type])
    root.define, root.span = lambda: Body(tuple(own), Block((), (own[0],))), span
    root.residual = equation
    return Call(root, (solution, *captured))
