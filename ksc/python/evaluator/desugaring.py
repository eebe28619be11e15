"""Rewrites what the evaluator need not know of: private names, and the simpler uses of `match`."""

from __future__ import annotations

import ast

_SUBJECT = "<subject>"


def desugared(tree: ast.Module, text: str) -> ast.Module:
    """`text` is its source, which most often shows that there is nothing to do."""
    if "class " in text and ".__" in text:
        _mangle(tree, "")
    if "match " in text:
        ast.fix_missing_locations(_MatchAsIf().visit(tree))
    return tree


def _mangle(node: ast.AST, owner: str) -> None:
    """In class `C`, the attribute `__x` is `_C__x`."""
    match node:
        case ast.ClassDef(name):
            owner = name.lstrip("_")
        case ast.Attribute(attr=name) if owner and name[:2] == "__" != name[-2:]:
            node.attr = f"_{owner}{name}"
    for child in ast.iter_child_nodes(node):
        _mangle(child, owner)


class _MatchAsIf(ast.NodeTransformer):
    """Where its patterns are constants, alternatives of them, and names."""

    def visit_Match(self, node: ast.Match) -> list[ast.stmt]:
        self.generic_visit(node)
        name = f"{_SUBJECT}{node.lineno}"
        chain: list[ast.stmt] = []
        for case in reversed(node.cases):
            if (test := _test(case.pattern, ast.Name(name, ast.Load()))) is None:
                return [node]
            test = ast.BoolOp(ast.And(), [test, case.guard]) if case.guard else test
            chain = [ast.copy_location(ast.If(test, case.body, chain), case.pattern)]
        return [
            ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], node.subject), node),
            *chain,
        ]


def _test(pattern: ast.pattern, subject: ast.Name) -> ast.expr | None:
    match pattern:
        case ast.MatchValue(value):
            return ast.Compare(subject, [ast.Eq()], [value])
        case ast.MatchSingleton(constant):
            return ast.Compare(subject, [ast.Is()], [ast.Constant(constant)])
        case ast.MatchOr(patterns):
            tests = [_test(each, subject) for each in patterns]
            return ast.BoolOp(ast.Or(), list(filter(None, tests))) if all(tests) else None
        case ast.MatchAs(None, None):
            return ast.Constant(True)
        case ast.MatchAs(None, str(name)):  # a tuple of one is true
            return ast.Tuple([ast.NamedExpr(ast.Name(name, ast.Store()), subject)], ast.Load())
    return None
