"""What the syntax says of a function's variables: which are local, and where each is live.

A variable that is dead where paths meet is not merged, so it may have any type on each.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

Function: TypeAlias = ast.FunctionDef | ast.Lambda
Comprehension: TypeAlias = ast.ListComp | ast.GeneratorExp | ast.DictComp | ast.SetComp
Names: TypeAlias = frozenset[str]

_NONE: Names = frozenset()
_LEAVES = {ast.Name, ast.Constant, ast.FunctionDef, ast.Lambda, ast.ClassDef}


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The node and those in it, but not the insides of functions, nor comprehensions' targets."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        if type(node) in _LEAVES:
            continue
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        else:
            pending += ast.iter_child_nodes(node)


def assigned(nodes: Iterable[ast.AST]) -> list[str]:
    return _bound_by(inner for outer in nodes for inner in own_nodes(outer))


def _bound_by(nodes: Iterable[ast.AST]) -> list[str]:
    found: list[str] = []
    for node in nodes:
        match node:
            case (
                ast.Name(name, ast.Store() | ast.Del()) | ast.FunctionDef(name) | ast.ClassDef(name)
            ):
                found.append(name)
            case ast.ExceptHandler(name=str(name)):
                found.append(name)
            case ast.alias(name, alias):
                found.append(alias or name.partition(".")[0])
    return list(dict.fromkeys(found))


def _read(*nodes: ast.AST | None) -> Names:
    """The names that a comprehension binds itself are no variables of the function."""
    found: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Name):
            found.update([node.id] if isinstance(node.ctx, ast.Load) else [])
        elif isinstance(node, Comprehension):
            own = assigned(clause.target for clause in node.generators)
            found |= _read(*ast.iter_child_nodes(node)).difference(own) | _read(
                node.generators[0].iter
            )
        elif node:
            found |= _read(*ast.iter_child_nodes(node))
    return frozenset(found)


def _free(function: Function) -> Names:
    own = Scope(function)
    declared = {
        name for node in ast.walk(function) if isinstance(node, ast.Nonlocal) for name in node.names
    }
    return _read(*own.body).union(declared).difference(own.locals)


class Jumps(NamedTuple):
    breaks: bool = False
    continues: bool = False
    returns: bool = False
    yields: bool = False


def _jumps(statements: Sequence[ast.stmt]) -> Jumps:
    """Those that leave the statements."""
    each = [jumps(statement) for statement in statements]
    return Jumps(*map(any, zip(*each, strict=True)))


@cache
def jumps(statement: ast.stmt) -> Jumps:
    match statement:
        case ast.If() | ast.With():
            return _jumps([*statement.body, *getattr(statement, "orelse", ())])
        case ast.Try(body, handlers, orelse):
            return _jumps([*body, *(s for each in handlers for s in each.body), *orelse])
        case ast.For() | ast.While():
            after, inside = _jumps(statement.orelse), _jumps(statement.body)
            return after._replace(
                returns=after.returns or inside.returns, yields=after.yields or inside.yields
            )
        case ast.Expr(ast.Yield() | ast.YieldFrom()):
            return Jumps(yields=True)
    return Jumps(*(isinstance(statement, kind) for kind in (ast.Break, ast.Continue, ast.Return)))


def jumps_in(loop: ast.For | ast.While) -> Jumps:
    return _jumps(loop.body)


def always_jumps(statements: Sequence[ast.stmt]) -> bool:
    match statements[-1:]:
        case [ast.If(_, body, orelse)]:
            return always_jumps(body) and always_jumps(orelse)
        case [ast.Return() | ast.Break() | ast.Continue()]:
            return True
    return False


class Scope:
    def __init__(self, node: Function) -> None:
        self.node = node
        self.name = node.name if isinstance(node, ast.FunctionDef) else "<lambda>"
        last = ast.Return(node.body if isinstance(node, ast.Lambda) else None)
        self.body = [*(node.body if isinstance(node, ast.FunctionDef) else []), last]
        ast.copy_location(last, node)
        a = node.args
        every = [*a.posonlyargs, *a.args, a.vararg, *a.kwonlyargs, a.kwarg]
        self.params = [param.arg for param in every if param]
        self.positional = [param.arg for param in (*a.posonlyargs, *a.args)]
        nodes = [inner for outer in self.body for inner in own_nodes(outer)]
        self.globals = {name for n in nodes if isinstance(n, ast.Global) for name in n.names}
        outer = self.globals.union(*(n.names for n in nodes if isinstance(n, ast.Nonlocal)))
        self.locals = [
            name for name in dict.fromkeys([*self.params, *_bound_by(nodes)]) if name not in outer
        ]
        self.is_generator = any(isinstance(n, ast.Yield | ast.YieldFrom) for n in nodes)
        self._nested = [n for n in nodes if isinstance(n, Function)]
        self._live: dict[ast.stmt, Names] = {}
        self._captured = _NONE

    def is_live(self, name: str, statement: ast.stmt) -> bool:
        """Where the paths through a statement meet; for a loop, at the start of each round too."""
        if not self._live:
            self._captured = _NONE.union(*map(_free, self._nested))
            self._before(self.body, _NONE, _NONE, self._live)
        return name in self._live[statement] or name in self._captured

    def _before(
        self,
        statements: Sequence[ast.stmt],
        live: Names,
        jumped: Names,
        record: dict[ast.stmt, Names] | None,
    ) -> Names:
        """`jumped` are those that are live where `break` and `continue` lead."""
        leaves = _jumps(statements)
        extra = jumped if leaves.breaks or leaves.continues else _NONE
        for statement in reversed(statements):
            if record is not None:
                record[statement] = live | extra
            live = self._before_one(statement, live, jumped, record)
        return live

    def _before_one(
        self, s: ast.stmt, live: Names, jumped: Names, record: dict[ast.stmt, Names] | None
    ) -> Names:
        match s:
            case ast.If(test, body, orelse):
                return _read(test).union(
                    *(self._before(arm, live, jumped, record) for arm in (body, orelse))
                )
            case ast.With(items, body):
                return _read(*items) | self._before(body, live, jumped, record)
            case ast.Try(body, handlers, orelse):
                handled = _read(*(each.type for each in handlers)).union(
                    *(self._before(each.body, live, jumped, record) for each in handlers)
                )
                usual = self._before([*body, *orelse], live, jumped, record)
                for inner in ast.walk(s):  # a handler may follow any statement
                    if record and isinstance(inner, ast.stmt) and inner in record:
                        record[inner] |= handled
                return usual | handled
            case ast.For() | ast.While():
                exposed = self._before(s.body, _NONE, _NONE, None)
                if isinstance(s, ast.For):
                    exposed = exposed.difference(assigned([s.target])) | _read(s.target)
                each_round = _read(s.test) if isinstance(s, ast.While) else _NONE
                head = exposed | each_round | live | self._before(s.orelse, live, jumped, record)
                if record is not None:
                    record[s] |= head
                    self._before(s.body, head, head, record)
                return head | _read(s.iter if isinstance(s, ast.For) else None)
            case ast.Break() | ast.Continue():
                return jumped
            case ast.Return() | ast.Raise():
                return _read(s)
            case ast.AugAssign(ast.Name(name)):
                return live | _read(s) | {name}
            case ast.Assign(targets) | ast.Delete(targets):
                return live.difference(assigned(targets)) | _read(s)
        return live | _read(s)
