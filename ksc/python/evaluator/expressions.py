"""Expressions, and the targets of assignments."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import groupby

from ksc.python.code import integers
from ksc.python.code.faults import fail, refuse, require
from ksc.python.code.logic import negation
from ksc.python.code.terms import Bool
from ksc.python.control.branches import branch, by_cases
from ksc.python.control.iteration import Body, OneShot, for_each, items_of
from ksc.python.dispatch import call
from ksc.python.evaluator.attributes import get_attribute, is_identical, set_attribute
from ksc.python.evaluator.frames import Closure, Frame, named
from ksc.python.evaluator.scopes import Function, assigned
from ksc.python.operations import containers, sets, text
from ksc.python.operations.operators import binary, truth, unary
from ksc.python.values import lists
from ksc.python.values.arrays import Array
from ksc.python.values.cells import Value
from ksc.python.values.numbers import python_bool
from ksc.python.values.objects import Mutable, present

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.MatMult: "matmul",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}


def evaluate(frame: Frame, node: ast.expr) -> Value:
    match node:
        case ast.Name(name):
            frame.at(node)
            return frame.read(name)
        case ast.Constant(constant):
            return constant
        case ast.BinOp(left, op, right):
            a, b = evaluate(frame, left), evaluate(frame, right)
            frame.at(node)
            return by_cases(binary, OPERATORS[type(op)], a, b)
        case ast.Subscript(container, key):
            a, b = evaluate(frame, container), evaluate(frame, key)
            frame.at(node)
            return by_cases(containers.get_item, a, b)
        case ast.Call():
            return _call(frame, node)
        case ast.Attribute(owner, name):
            a = evaluate(frame, owner)
            frame.at(node)
            return by_cases(get_attribute, a, name)
        case ast.Tuple(members):
            return tuple(_spread(frame, members))
        case ast.Slice(start, stop, step):
            return slice(*(end and evaluate(frame, end) for end in (start, stop, step)))
        case ast.UnaryOp(ast.Not(), inner):
            return python_bool(negation(condition(frame, inner)))
        case ast.UnaryOp(sign, inner):
            a = evaluate(frame, inner)
            frame.at(node)
            return by_cases(unary, OPERATORS[type(sign)], a)
        case ast.Compare(left):
            return _compare(frame, node, evaluate(frame, left), 0)
        case ast.BoolOp(connective, operands):
            return _connect(frame, connective, operands, evaluate)
        case ast.IfExp(test, then, otherwise):
            holds = condition(frame, test)
            frame.at(node)
            return branch(holds, lambda: evaluate(frame, then), lambda: evaluate(frame, otherwise))
        case ast.List(members):
            return _list(frame, members)
        case ast.Dict(keys, values):
            return _dict(frame, keys, values)
        case ast.Lambda():
            return closure(frame, node)
        case ast.NamedExpr(target, inner):
            assign(frame, target, value := evaluate(frame, inner))
            return value
        case ast.GeneratorExp(element, clauses):
            return _generator(frame, element, clauses)
        case ast.ListComp(element, clauses):
            return containers.to_list(_generator(frame, element, clauses))
        case ast.DictComp(key, element, clauses):
            pair = ast.copy_location(ast.Tuple([key, element], ast.Load()), node)
            made = Mutable(dict, {})
            for_each(
                _generator(frame, pair, clauses),
                Body(lambda item: containers.update(made, (item,))),
            )
            return made
        case ast.JoinedStr(parts):
            return text.Text.joined([evaluate(frame, part) for part in parts])
        case ast.FormattedValue(inner, conversion, spec):
            a, b = evaluate(frame, inner), evaluate(frame, spec) if spec else ""
            frame.at(node)
            return call(format, call(repr, a) if conversion == ord("r") else a, b)
        case ast.Set(members):
            items = tuple(_spread(frame, members))
            frame.at(node)
            return sets.to_set(items)
        case ast.SetComp(element, clauses):
            return sets.to_set(_generator(frame, element, clauses))
    frame.at(node)
    refuse("ksc cannot use the value of `yield`", "Pass that value as an argument.")


def condition(frame: Frame, node: ast.expr) -> Bool:
    """Only the truth of the operands of `and` and `or` matters here, so their types may differ."""
    if isinstance(node, ast.BoolOp):
        return truth(
            _connect(frame, node.op, node.values, lambda f, e: python_bool(condition(f, e)))
        )
    value = evaluate(frame, node)
    frame.at(node)
    return truth(value)


def _connect(
    frame: Frame,
    op: ast.boolop,
    operands: Sequence[ast.expr],
    value_of: Callable[[Frame, ast.expr], Value],
) -> Value:
    first = value_of(frame, operands[0])
    if len(operands) == 1:
        return first
    frame.at(operands[0])
    goes_on = truth(first) if isinstance(op, ast.And) else negation(truth(first))
    return branch(goes_on, lambda: _connect(frame, op, operands[1:], value_of), lambda: first)


def _compare(frame: Frame, node: ast.Compare, left: Value, k: int) -> Value:
    op, right = node.ops[k], evaluate(frame, node.comparators[k])
    frame.at(node)
    if isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn):
        is_identity = isinstance(op, ast.Is | ast.IsNot)
        found = (
            by_cases(is_identical, left, right)
            if is_identity
            else call(operator.contains, right, left)
        )
        holds = truth(found)
        result = python_bool(negation(holds) if isinstance(op, ast.IsNot | ast.NotIn) else holds)
    else:
        result = by_cases(binary, OPERATORS[type(op)], left, right)
    if k + 1 == len(node.ops):
        return result
    return branch(truth(result), lambda: _compare(frame, node, right, k + 1), lambda: result)


def _spread(frame: Frame, nodes: Sequence[ast.expr]) -> list[Value]:
    values: list[Value] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            values += containers.unpacked(present(evaluate(frame, node.value)), "what follows `*`")
        else:
            values.append(evaluate(frame, node))
    return values


def _list(frame: Frame, nodes: Sequence[ast.expr]) -> Value:
    content: lists.Content = []
    for is_starred, group in groupby(nodes, lambda node: isinstance(node, ast.Starred)):
        values = [
            evaluate(frame, node.value if isinstance(node, ast.Starred) else node) for node in group
        ]
        parts = (
            [lists.content_of(containers.to_list(v)) for v in values] if is_starred else [values]
        )
        content = reduce(lists.concatenated, parts, content)
    return lists.new_list(content)


def _dict(frame: Frame, keys: Sequence[ast.expr | None], values: Sequence[ast.expr]) -> Value:
    fields: dict[Value, Value] = {}
    for key, value in zip(keys, values, strict=True):
        if key is None:
            fields |= containers.to_dict(evaluate(frame, value)).fields()
        else:
            known_key = containers.key_of(evaluate(frame, key))
            fields[known_key] = named(evaluate(frame, value))
    return Mutable(dict, fields)


def _call(frame: Frame, node: ast.Call) -> Value:
    match node:
        case ast.Call(ast.Attribute(ast.Subscript() as item, "append"), [argument], []):
            modify(frame, item, lambda target: _append(frame, node, target, argument))
            return None
    callee, args = evaluate(frame, node.func), _spread(frame, node.args)
    if callee is super and not args:
        args = [frame.read("__class__"), frame.read(frame.scope.positional[0])]
    keywords: dict[str, Value] = {}
    for keyword in node.keywords:
        value = evaluate(frame, keyword.value)
        given = {keyword.arg: value} if keyword.arg else containers.to_dict(value).fields()
        if repeated := keywords.keys() & given.keys():
            fail(TypeError, f"the keyword {min(map(str, repeated))!r} is given twice")
        keywords |= {str(name): each for name, each in given.items()}
    frame.at(node)
    return call(callee, *args, **keywords)


def _append(frame: Frame, node: ast.Call, target: Value, argument: ast.expr) -> None:
    value = evaluate(frame, argument)
    frame.at(node)
    if call(get_attribute(target, "append"), value) is not None:
        refuse("ksc expects `append` of an item to return None", "Give the item a name first.")


def closure(frame: Frame, node: Function) -> Closure:
    scope, params = frame.file.scope(node), node.args
    pairs = [*zip(scope.positional[::-1], params.defaults[::-1], strict=False)][::-1]
    pairs += [(p.arg, e) for p, e in zip(params.kwonlyargs, params.kw_defaults, strict=True) if e]
    return Closure(scope, frame, {name: named(evaluate(frame, e)) for name, e in pairs})


def _generator(outer: Frame, element: ast.expr, clauses: Sequence[ast.comprehension]) -> OneShot:
    """Whatever consumes it runs inside its loops."""
    first = evaluate(outer, clauses[0].iter)

    def each(body: Body) -> None:
        names = assigned(clause.target for clause in clauses)
        frame = Frame(outer.file, outer.scope, names, outer, outer.outside)
        hints = body.hints.with_dead(set(frame.cells.values()))

        def loop(k: int) -> None:
            if k == len(clauses):
                body.run(named(evaluate(frame, element)))
                return

            def filtered(tests: Sequence[ast.expr]) -> None:
                if tests:
                    branch(condition(frame, tests[0]), lambda: filtered(tests[1:]))
                else:
                    loop(k + 1)

            def run(item: Value) -> None:
                assign(frame, clauses[k].target, item)
                filtered(clauses[k].ifs)

            iterable = evaluate(frame, clauses[k].iter) if k else first
            frame.at(clauses[k].iter)
            for_each(iterable, Body(run, hints, body.goes_on))

        loop(0)

    return OneShot(each)


def assign(frame: Frame, target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name(name):
            frame.at(target)
            frame.write(name, value)
        case ast.Subscript(container, key):

            def store(a: Value) -> None:
                b = evaluate(frame, key)
                frame.at(target)
                by_cases(containers.set_item, a, b, value) if isinstance(
                    a, Array
                ) else containers.set_item(a, b, value)

            modify(frame, container, store)
        case ast.Attribute(owner, name):
            a = evaluate(frame, owner)
            frame.at(target)
            set_attribute(present(a), name, named(value))
        case ast.Tuple(parts) | ast.List(parts):
            frame.at(target)
            items = by_cases(lambda case: tuple(_unpacked(case, parts)), value)
            assert isinstance(items, tuple)
            for part, item in zip(parts, items, strict=True):
                assign(frame, part.value if isinstance(part, ast.Starred) else part, item)


def modify(frame: Frame, node: ast.expr, change: Callable[[Value], None]) -> None:
    """Has an expression's value changed in place. If it is a list's item, the list is told."""
    if not isinstance(node, ast.Subscript):
        by_cases(change, evaluate(frame, node))
        return

    def within(container: Value) -> None:
        key = evaluate(frame, node.slice)
        frame.at(node)
        containers.modify_item(container, key, partial(by_cases, change))

    modify(frame, node.value, within)


def _unpacked(value: Value, targets: Sequence[ast.expr]) -> list[Value]:
    """All the items are computed before any is assigned."""
    items, count = items_of(value), len(targets)
    star = next((k for k, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if star is None:
        require(
            integers.equal(items.count, count),
            ValueError,
            f"expected {count} values to unpack, not {{}}",
            items.count,
        )
        return [named(items.at(k)) for k in range(count)]
    require(
        integers.at_most(count - 1, items.count),
        ValueError,
        f"expected at least {count - 1} values to unpack, not {{}}",
        items.count,
    )
    whole, after = containers.to_list(OneShot(items)), count - 1 - star
    middle = containers.get_item(whole, slice(star, -after or None))
    ends = [containers.get_item(whole, k) for k in (*range(star), *range(-after, 0))]
    return [*ends[:star], middle, *ends[star:]]
