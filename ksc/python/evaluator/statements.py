"""Statements.

Note [Jumps]
`break`, `continue` and `return` set flags, which are cells like any other. What follows a statement
that may have jumped is a branch on the flag, and a loop goes on while none has left it. Where a
flag is known, as it mostly is, nothing is written.
"""

from __future__ import annotations

import ast
import inspect
import operator
from collections.abc import Callable, Sequence
from importlib import import_module
from types import FunctionType

from ksc.python.code.faults import Caught, fail, refuse
from ksc.python.code.logic import either, negation
from ksc.python.code.terms import Bool
from ksc.python.control.branches import branch, by_cases, nothing
from ksc.python.control.exceptions import attempt
from ksc.python.control.iteration import Body, for_each, while_loop
from ksc.python.control.loops import Hints
from ksc.python.dispatch import call
from ksc.python.evaluator.attributes import get_attribute, set_attribute
from ksc.python.evaluator.expressions import OPERATORS, assign, closure, condition, evaluate, modify
from ksc.python.evaluator.frames import Dead, Frame, named, original_of
from ksc.python.evaluator.scopes import always_jumps, assigned, jumps, jumps_in, own_nodes
from ksc.python.evaluator.source import find
from ksc.python.operations import containers
from ksc.python.operations.builtins import QUIET, type_of
from ksc.python.operations.operators import in_place, truth
from ksc.python.operations.text import Error, exception_classes
from ksc.python.values import lists
from ksc.python.values.arrays import Array
from ksc.python.values.cells import Cell, Value
from ksc.python.values.numbers import python_bool
from ksc.python.values.objects import Missing, OneOf, bound, description

_ADVICE: dict[type[ast.stmt], tuple[str, str]] = {
    ast.Try: ("`finally`, or `yield` inside `try`", "Move it after the `try`."),
    ast.Match: ("patterns other than constants, `|` and names", "Write them with `if`."),
    ast.ClassDef: ("a class inside a function", "Define it outside."),
}


def _lets_errors_through(manager: Value) -> bool:
    """Whether it has an `__exit__` in Python, which returns only None or False."""
    leave = inspect.getattr_static(type_of(manager), "__exit__", None)
    if not isinstance(leave, FunctionType) or leave.__module__ == "contextlib":
        return False
    file, node = find(leave)
    scope = file.scope(node)
    results = [n.value for s in scope.body for n in own_nodes(s) if isinstance(n, ast.Return)]
    return not scope.is_generator and all(
        each is None or (isinstance(each, ast.Constant) and not each.value) for each in results
    )


class Run:
    """One call of a function. See Note [Jumps]."""

    def __init__(self, frame: Frame, consumer: Body | None = None) -> None:
        self.frame, self.consumer = frame, consumer
        self.result = Cell(Missing.UNBOUND, "the result")
        self.returned = Cell(False, "returned")
        self.broken = Cell(False, "broken")  # out of the innermost loop
        self.jumped = Cell(False, "jumped")  # out of its round, or else out of the function
        self.handling: Error | None = None  # what a bare `raise` raises

    def value(self) -> Value:
        self.block(self.frame.scope.body)
        if self.consumer:
            return None
        result = self.result.value
        if isinstance(result, OneOf):
            result = result.without(Missing.UNBOUND)  # every path has returned
        self.frame.at(self.frame.scope.node)
        return bound(result, f"the result of `{self.frame.scope.name}`")

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for k, statement in enumerate(statements):
            if self.jumped.value is not False:
                self.unless_jumped(statements[k:])
                return
            if isinstance(statement, ast.If) and always_jumps(statement.body) != always_jumps(
                statement.orelse
            ):
                # The rest belongs to the arm that goes on, and so needs no flag.
                arms = [
                    arm if always_jumps(arm) else [*arm, *statements[k + 1 :]]
                    for arm in (statement.body, statement.orelse)
                ]
                self.choose(statement, arms[0], arms[1], statements[-1])
                return
            self.statement(statement)

    def unless_jumped(self, statements: Sequence[ast.stmt]) -> None:
        def rest() -> None:
            self.clear_flags()
            self.block(statements)

        goes_on = negation(truth(self.jumped.value))
        branch(goes_on, rest, lambda: self.jumped.write(True), Dead(self.frame, statements[-1]))

    def clear_flags(self) -> None:
        for flag in (self.jumped, self.broken, self.returned):
            if flag.value is not False:
                flag.write(False)

    def choose(
        self, node: ast.If, then: Sequence[ast.stmt], otherwise: Sequence[ast.stmt], last: ast.stmt
    ) -> None:
        holds = condition(self.frame, node.test)
        self.frame.at(node)
        branch(
            holds, lambda: self.block(then), lambda: self.block(otherwise), Dead(self.frame, last)
        )

    def statement(self, node: ast.stmt) -> None:
        frame = self.frame
        frame.at(node)
        match node:
            case ast.Assign(targets, source):
                value = evaluate(frame, source)
                for target in targets:
                    assign(frame, target, value if len(targets) == 1 else named(value))
            case ast.AugAssign():
                self.augment(node)
            case ast.AnnAssign(target, _, source):
                if source:
                    assign(frame, target, evaluate(frame, source))
            case ast.Expr(ast.Yield(item)):
                self.give(named(item and evaluate(frame, item)))
            case ast.Expr(ast.YieldFrom(items)) if self.consumer:
                for_each(evaluate(frame, items), self.consumer)
                self.follow_consumer()
            case ast.Expr(inner):
                evaluate(frame, inner)
            case ast.If(_, body, orelse):
                self.choose(node, body, orelse, node)
            case ast.For() | ast.While():
                self.loop(node)
            case ast.Return(source):
                self.result.write(source and evaluate(frame, source))
                self.returned.write(True)
                self.jumped.write(True)
            case ast.Break():
                self.broken.write(True)
                self.jumped.write(True)
            case ast.Continue():
                self.jumped.write(True)
            case ast.Assert(test, message):
                if __debug__:
                    branch(
                        negation(condition(frame, test)),
                        lambda: self.throw(node, AssertionError, message),
                    )
            case ast.Raise(ast.expr() as error):
                self.throw(node, evaluate(frame, error))
            case ast.Raise() if self.handling:
                self.throw(node, self.handling)
            case ast.Try(finalbody=[]) if not jumps(node).yields:
                self.catch(node)
            case ast.FunctionDef(name):
                decorators = [evaluate(frame, each) for each in node.decorator_list]
                function: Value = closure(frame, node)
                for decorator in reversed(decorators):
                    function = call(decorator, function)
                frame.write(name, function)
            case ast.With(items):
                self.enter(node, items)
            case ast.Delete(targets):
                for target in targets:
                    self.delete(target)
            case ast.Import() | ast.ImportFrom():
                self.import_names(node)
            case ast.Pass() | ast.Global() | ast.Nonlocal():
                pass
            case _:
                what, advice = _ADVICE.get(
                    type(node), ("this statement", "Move it out of the function.")
                )
                refuse(f"ksc cannot compile {what}", advice)

    def augment(self, node: ast.AugAssign) -> None:
        frame, target = self.frame, node.target

        def combined(old: Value) -> Value:
            operand = evaluate(frame, node.value)
            frame.at(node)
            return by_cases(in_place, OPERATORS[type(node.op)], old, operand)

        def of_attribute(owner: Value) -> None:
            assert isinstance(target, ast.Attribute)
            old = get_attribute(owner, target.attr)
            if (new := combined(old)) is not old:
                set_attribute(owner, target.attr, new)

        def of_item(owner: Value) -> None:
            assert isinstance(target, ast.Subscript)
            key = evaluate(frame, target.slice)
            frame.at(target)
            old = containers.get_item(owner, key)
            if isinstance(old, Array) and lists.is_list(owner):
                containers.modify_item(owner, key, combined)
                return
            new = combined(old)
            if not (isinstance(new, Array) and isinstance(owner, Array) and new.base is owner.base):
                by_cases(containers.set_item, owner, key, new)

        if isinstance(target, ast.Name):
            frame.write(target.id, combined(frame.read(target.id)))
        else:
            modify(
                frame, target.value, of_attribute if isinstance(target, ast.Attribute) else of_item
            )

    def give(self, item: Value) -> None:
        """`yield` runs the body of whatever consumes the generator."""
        assert self.consumer
        self.consumer.run(item)
        self.follow_consumer()

    def follow_consumer(self) -> None:
        if self.consumer and self.consumer.goes_on:
            has_stopped = python_bool(negation(self.consumer.goes_on()))
            self.returned.write(has_stopped)
            self.jumped.write(has_stopped)

    def loop(self, node: ast.For | ast.While) -> None:
        frame, leaves = self.frame, jumps_in(node)
        if leaves.yields and self.consumer and self.consumer.goes_on:
            leaves = leaves._replace(returns=True)
        outer, broken = (self.broken, self.jumped), Cell(False, "broken")
        flags = [broken] * leaves.breaks + [self.returned] * leaves.returns
        names = assigned([*node.body, node.target if isinstance(node, ast.For) else node.test])
        hints = Hints([*filter(None, map(frame.cell, names)), *flags], Dead(frame, node))
        if leaves.yields and self.consumer:
            theirs = self.consumer.hints
            hints = Hints([*hints.assigned, *theirs.assigned], hints.dead).with_dead(theirs.dead)

        def goes_on() -> Bool:
            return negation(
                either(truth(broken.value), leaves.returns and truth(self.returned.value))
            )

        def one_round(start: Callable[[], None]) -> None:
            self.broken, self.jumped = broken, Cell(False, "jumped")
            try:
                self.clear_flags()
                start()
                self.block(node.body)
            finally:
                self.broken, self.jumped = outer
            frame.at(node)

        if isinstance(node, ast.For):
            iterable = named(evaluate(frame, node.iter))
            frame.at(node.iter)
            body = Body(
                lambda item: one_round(lambda: assign(frame, node.target, item)),
                hints,
                goes_on if flags else None,
            )
            for_each(iterable, body)
        else:

            def round_and_test() -> Bool:
                one_round(nothing)
                return truth(
                    branch(
                        goes_on(), lambda: python_bool(condition(frame, node.test)), lambda: False
                    )
                )

            while_loop(lambda: condition(frame, node.test), round_and_test, hints)
        is_endless = (
            isinstance(node, ast.While) and isinstance(node.test, ast.Constant) and node.test.value
        )
        if is_endless and leaves.returns and not leaves.breaks:
            self.returned.write(True)
        if leaves.returns:
            self.jumped.write(self.returned.value)
        if node.orelse:
            branch(
                negation(truth(broken.value)), lambda: self.block(node.orelse), nothing, hints.dead
            )

    def throw(self, node: ast.stmt, error: Value, message: ast.expr | None = None) -> None:
        args = [evaluate(self.frame, message)] if message else []
        self.frame.at(node)
        error = error if isinstance(error, Error) else call(error, *args)
        if not isinstance(error, Error):
            refuse(
                f"ksc cannot raise {description(error)}", "Make the exception where it is raised."
            )
        error.throw()

    def catch(self, node: ast.Try) -> None:
        """See Note [Exceptions]."""
        frame, outer = self.frame, self.handling
        classes = [
            exception_classes(evaluate(frame, each.type) if each.type else BaseException)
            for each in node.handlers
        ]
        frame.at(node)
        if not (caught := attempt(lambda: self.block(node.body), sum(classes, ()))):
            self.block(node.orelse)
            return
        handler = node.handlers[[issubclass(caught.kind, each) for each in classes].index(True)]
        self.handling = Error(caught.kind, [caught.message])
        try:
            if handler.name:
                frame.write(handler.name, self.handling)
            self.block(handler.body)
            if handler.name:
                frame.write(handler.name, Missing.UNBOUND)
        finally:
            self.handling = outer

    def enter(self, node: ast.With, items: Sequence[ast.withitem]) -> None:
        """An error at run time ends the program, so `__exit__` sees only those of staging."""
        if not items:
            self.block(node.body)
            return
        frame, (item, *rest) = self.frame, items
        manager = evaluate(frame, item.context_expr)
        frame.at(item.context_expr)
        if manager is QUIET and not item.optional_vars:
            self.enter(node, rest)
            return
        if jumps(node).yields or not _lets_errors_through(manager):
            refuse(
                "ksc can compile `with` only for np.errstate, warnings.catch_warnings, and a "
                "class whose `__exit__` returns nothing; and with no `yield` in that one's block",
                "Move it out of the function.",
            )
        leave = get_attribute(manager, "__exit__")
        entered = call(get_attribute(manager, "__enter__"))
        try:
            if item.optional_vars:
                assign(frame, item.optional_vars, entered)
            self.enter(node, rest)
        except Caught as caught:
            frame.at(item.context_expr)
            call(leave, caught.kind, Error(caught.kind, [caught.message]), None)
            raise
        frame.at(item.context_expr)
        call(leave, None, None, None)

    def delete(self, target: ast.expr) -> None:
        match target:
            case ast.Name(name):
                self.frame.write(name, Missing.UNBOUND)
            case ast.Subscript(container, key):
                call(operator.delitem, evaluate(self.frame, container), evaluate(self.frame, key))
            case ast.Tuple(parts) | ast.List(parts):
                for part in parts:
                    self.delete(part)
            case _:
                refuse("ksc cannot delete an attribute", "Set it to None.")

    def import_names(self, node: ast.Import | ast.ImportFrom) -> None:
        scope = original_of(self.frame.outside).__globals__
        for alias in node.names:
            try:
                if isinstance(node, ast.ImportFrom):
                    module = __import__(node.module or "", scope, None, [alias.name], node.level)
                    value = get_attribute(module, alias.name)
                else:
                    value = import_module(alias.name) if alias.asname else __import__(alias.name)
            except ImportError as error:
                fail(type(error), str(error))
            self.frame.write(alias.asname or alias.name.partition(".")[0], value)
