"""Calls of functions and classes that are written in Python. A call is evaluated in place."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any

from ksc.lang.errors import Span
from ksc.python.boundary import inputs
from ksc.python.boundary.parameters import Role
from ksc.python.code import builder
from ksc.python.code.faults import Misuse, Refusal, fail, misuse, refuse
from ksc.python.control.iteration import Body, OneShot
from ksc.python.control.recursion import Recursion, is_one_call
from ksc.python.dispatch import Named, adopt, attribute, call, invoke, origin, parameter_names
from ksc.python.evaluator import source
from ksc.python.evaluator.frames import Closure, Frame, named
from ksc.python.evaluator.scopes import Scope
from ksc.python.evaluator.statements import Run
from ksc.python.hooks import Wrapper
from ksc.python.operations.operators import special
from ksc.python.operations.text import Error
from ksc.python.values.cells import Value
from ksc.python.values.layouts import describe, join
from ksc.python.values.objects import Instance, Mutable

_DEEPEST = 400  # calls that are under way at once
_MOST_UNFOLDED = 100  # calls within one recursion that no data ends


@dataclass(slots=True)
class _Activation:
    function: Value
    arguments: Value
    depth: int
    recursion: Recursion | None = None
    unfolded: int = 0


_active: ContextVar[tuple[_Activation, ...]] = ContextVar("active", default=())
_refuse_call = invoke.dispatch(object)


@invoke.register
def _(callee: Closure, args: Sequence[Value], keywords: Named) -> Value:
    parent, scope = callee.frame, callee.scope
    values = _bind(scope, args, keywords, lambda name: callee.defaults.get(name, NotImplemented))
    return _call(
        callee, lambda: Frame(parent.file, scope, scope.locals, parent, parent.outside), values
    )


@invoke.register
def _(callee: Instance, args: Sequence[Value], keywords: Named) -> Value:
    if isinstance(callee.original, FunctionType):
        return _call_outside(callee, callee.original, args, keywords)
    if not isinstance(inspect.getattr_static(callee.kind, "__call__", None), FunctionType):
        return _refuse_call(callee, args, keywords)
    return call(attribute(callee, "__call__"), *args, **keywords)


@invoke.register
def _(callee: Mutable, args: Sequence[Value], keywords: Named) -> Value:
    if not isinstance(inspect.getattr_static(callee.kind, "__call__", None), FunctionType):
        return _refuse_call(callee, args, keywords)
    return call(attribute(callee, "__call__"), *args, **keywords)


@invoke.register
def _(callee: Wrapper, args: Sequence[Value], keywords: Named) -> Value:
    taker = inputs.current()
    return call(taker.take(callee, taker.guards.constant(callee), "function"), *args, **keywords)


@invoke.register
def _(callee: FunctionType, args: Sequence[Value], keywords: Named) -> Value:
    """The library's own, an overload of the user's, or a package's. NumPy's are not compiled."""
    if callee.__code__.co_filename.startswith(source.LIBRARY):
        return _call_outside(callee, callee, args, keywords)
    if str(callee.__module__).partition(".")[0] == "numpy":
        return _refuse_call(callee, args, keywords)
    taker = inputs.current()
    return invoke(taker.take_function(callee), args, keywords)


def _call_outside(
    callee: Instance | FunctionType, function: FunctionType, args: Sequence[Value], keywords: Named
) -> Value:
    file, node = source.find(function)
    scope = file.scope(node)

    def default(name: str) -> Value:
        place: int | str = name
        known: Mapping[Any, object] = function.__kwdefaults__ or {}
        field, defaults = "__kwdefaults__", function.__defaults__ or ()
        if name in scope.positional:
            place = scope.positional.index(name) - len(scope.positional)
            field, known = "__defaults__", dict(enumerate(defaults, -len(defaults)))
        if place not in known:
            return NotImplemented
        if not isinstance(callee, Instance):
            return adopt(known[place])
        taker = inputs.current()
        fetch = f"{callee.path}.{field}[{taker.guards.constant(place)}]"
        return taker.take(known[place], fetch, f"{callee.name}.{name}", Role.DEFAULT)

    try:
        values = _bind(scope, args, keywords, default)
    except Misuse as error:
        if isinstance(callee, Instance):
            raise
        advice = "Leave that out: the manual's list of functions says which parameters are missing."
        refuse(error.cause, advice)
    return _call(callee, lambda: Frame(file, scope, scope.locals, None, callee), values)


@parameter_names.register
def _(callee: Closure) -> Sequence[str]:
    return callee.scope.positional


@parameter_names.register
def _(callee: Instance) -> Sequence[str]:
    """A decorator's `wrapper(*args)` has those of what it wraps."""
    function = callee.original
    if isinstance(function, FunctionType):
        function = inspect.unwrap(function, stop=_has_positional)
    return (
        function.__code__.co_varnames[: function.__code__.co_argcount]
        if isinstance(function, FunctionType)
        else ()
    )


@origin.register
def _(callee: Closure) -> tuple[str, Span] | None:
    return callee.frame.file.origin(callee.scope.node)


@origin.register
def _(callee: Instance) -> tuple[str, Span] | None:
    if not isinstance(callee.original, FunctionType):
        return None
    file, node = source.find(callee.original)
    return file.origin(node)


def _has_positional(function: object) -> bool:
    return not isinstance(function, FunctionType) or function.__code__.co_argcount > 0


def _bind(
    scope: Scope, args: Sequence[Value], keywords: Named, default: Callable[[str], Value]
) -> tuple[Value, ...]:
    """A value for each parameter."""
    params, count = scope.node.args, len(scope.positional)
    given = dict(zip(scope.positional, args, strict=False))
    allowed = {param.arg for param in (*params.args, *params.kwonlyargs)}
    extra = {name: value for name, value in keywords.items() if name not in allowed}
    if len(args) > count and not params.vararg:
        misuse(
            f"`{scope.name}` takes at most {count} positional arguments, but is given {len(args)}"
        )
    if extra and not params.kwarg:
        misuse(f"`{scope.name}` has no parameter '{min(extra)}', as ksc has it")
    for name in keywords.keys() & allowed:
        if name in given:
            misuse(f"`{scope.name}` is given the parameter '{name}' twice")
        given[name] = keywords[name]
    if params.vararg:
        given[params.vararg.arg] = tuple(args[count:])
    if params.kwarg:
        given[params.kwarg.arg] = Mutable(dict, extra)
    for name in scope.params:
        if name not in given and given.setdefault(name, default(name)) is NotImplemented:
            misuse(f"`{scope.name}` is given no argument for '{name}'")
    return tuple(given[name] for name in scope.params)


def _call(function: Value, new_frame: Callable[[], Frame], arguments: tuple[Value, ...]) -> Value:
    stack, span = _active.get(), builder.current().span
    if len(stack) > _DEEPEST:
        refuse(
            "this recursion does not settle on one set of types",
            "Give its arguments the same types in every call, or write a loop.",
        )

    def run(
        values: Value, recursion: Recursion | None = None, consumer: Body | None = None
    ) -> Value:
        assert isinstance(values, tuple)
        frame, caller = new_frame(), builder.current().span
        if frame.scope.is_generator and not consumer:
            values = tuple(map(named, values))
            return OneShot(partial(run, values, None))
        for name, value in zip(frame.scope.params, values, strict=True):
            frame.cells[name].value = value if frame.is_library else named(value, name)
        is_plain = not (frame.is_library or consumer)
        entry = _Activation(function if is_plain else None, values, builder.depth(), recursion)
        token = _active.set((*_active.get(), entry))
        try:
            return Run(frame, consumer).value()
        except Refusal as refusal:
            if frame.file.is_foreign and refusal.span and refusal.span.source is frame.file.source:
                refusal.span, refusal.cause = span, f"ksc cannot call `{frame.scope.name}`"
                refusal.advice = "Call it outside, or give it a body with ksc.ext.overload."
            elif span and stack and not frame.is_library:
                refusal.callers.append(span)
            raise
        finally:
            _active.reset(token)
            builder.current().span = caller

    earlier = [each for each in stack if each.function is function]
    for each in reversed(earlier):
        if each.recursion and each.recursion.fits(arguments):
            return each.recursion.call(arguments)
    if earlier:
        earlier[0].unfolded += 1
        depth = builder.depth()
        layout = join(
            describe(earlier[-1].arguments, depth), describe(arguments, depth), widens=True
        )
        if (depth > earlier[-1].depth or earlier[0].unfolded > _MOST_UNFOLDED) and is_one_call(
            layout
        ):
            recursion = Recursion(new_frame().scope.name, layout)
            recursion.define(lambda values: run(values, recursion), arguments)
            return recursion.call(arguments)
    return run(arguments)


@invoke.register
def _(kind: type, args: Sequence[Value], keywords: Named) -> Value:
    """Makes an instance."""
    if issubclass(kind, BaseException):
        return Error(kind, args)
    if not inputs.is_plain_class(kind):
        return _refuse_call(kind, args, keywords)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return tuple.__new__(kind, _fields(kind, args, keywords).values())
    if kind is SimpleNamespace and not args:
        return Mutable(kind, dict(keywords))
    initialise = inspect.getattr_static(kind, "__init__")
    if kind.__new__ is not object.__new__ or not (
        isinstance(initialise, FunctionType) or initialise is object.__init__
    ):
        return _refuse_call(kind, args, keywords)
    made = Mutable(kind, {})
    if dataclasses.is_dataclass(kind) and initialise.__code__.co_filename.startswith("<"):
        given = _fields(kind, args, keywords)
        made.value = {
            f.name: given.pop(f.name) for f in dataclasses.fields(kind) if f.name in given
        }
        special(made, "__post_init__", *given.values())
    elif initialise is not object.__init__:
        call(attribute(made, "__init__"), *args, **keywords)
    return made


def _fields(kind: type, args: Sequence[Value], keywords: Named) -> dict[str, Value]:
    """What the generated constructor of a named tuple or a dataclass would store."""
    signature, taker = inspect.signature(kind), inputs.current()
    try:
        given = signature.bind(
            *map(named, args), **{k: named(v) for k, v in keywords.items()}
        ).arguments
    except TypeError as error:
        fail(TypeError, f"{kind.__name__}: {error}")
    declared = (
        {f.name: f for f in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else {}
    )
    found: dict[str, Value] = {}
    for name in dict.fromkeys([*signature.parameters, *declared]):
        factory = declared[name].default_factory if name in declared else dataclasses.MISSING
        default = declared[name].default if name in declared else signature.parameters[name].default
        if name in given:
            found[name] = given[name]
        elif factory is not dataclasses.MISSING:
            found[name] = call(factory)
        elif default is not dataclasses.MISSING:
            found[name] = taker.take(
                default, taker.guards.constant(default), f"{kind.__name__}.{name}", Role.DEFAULT
            )
    return found
