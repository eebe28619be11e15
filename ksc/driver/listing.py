"""Functions as the text of a self-contained program."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from ksc.backends.cpp.foreign import UserCode, is_plain_data
from ksc.backends.export import knossos as standalone
from ksc.driver.compiler import Compiler
from ksc.driver.program import functions_named
from ksc.lang.ir import Body, Call, Function, Origin, walk
from ksc.lang.names import Derivation, DerivedFun
from ksc.lang.printer import print_program
from ksc.lang.registry import Point
from ksc.lang.types import Tuple

# What `ksc build --emit` can write as text.
OUTPUTS: Point[Callable[[Compiler, list[Function]], str]] = Point("output")

_PASSES = Derivation.SUFFWDPASS, Derivation.SUFREVPASS
_MODES = {Derivation.FWD: "forward", Derivation.REV: "reverse"}


def chosen(compiler: Compiler, names: Sequence[str]) -> list[Function]:
    """The functions of these names, or with no names all that the program declares itself."""
    return named(compiler, names) if names else own_functions(compiler)


def named(compiler: Compiler, names: Sequence[str]) -> list[Function]:
    return list(dict.fromkeys(f for name in names for f in functions_named(compiler, name)))


def spoken(function: Function) -> str:
    """Its name in a message. One that was translated from Python goes by the name it has there."""
    name, span = function.name, function.span
    if not (span and span.source.is_python):
        return str(name)
    words = [f"the {_MODES.get(each, each.value)} derivative of" for each in name.derivations]
    return " ".join([*words, name.base.name.partition(".")[0]])


def own_functions(compiler: Compiler) -> list[Function]:
    return [function for function in compiler.table.functions if _is_own(compiler, function)]


def listing(compiler: Compiler, roots: Iterable[Function]) -> str:
    """The roots, optimised, and all that they need. Callees come before their callers."""
    table = compiler.table
    associates: dict[Function, list[Function]] = {}
    for _, subject, associate in table.associations:
        if isinstance(associate, Function):
            associates.setdefault(subject, []).append(associate)
    seen: set[Function] = set()
    definitions: list[tuple[Function, Body | None]] = []

    def visit(function: Function) -> None:
        if function in seen or function.origin is Origin.PRELUDE:
            return
        seen.add(function)
        body = None if function.body is None else compiler.optimised(function)
        for callee in _callees(body):
            visit(callee)
        definitions.append((function, body))
        for other in [*_partners(compiler, function), *associates.get(function, ())]:
            visit(other)

    for root in roots:
        visit(root)
    return print_program(definitions, table)


def cpp_units(
    compiler: Compiler, roots: Iterable[Function], user: UserCode
) -> list[standalone.Unit]:
    """An edef that `main` does not call needs no implementation: its callers are left out."""
    units = []
    for function in roots:
        if function.body is not None and is_plain_data(Tuple((function.arg_type, function.result))):
            unit = compiler.cpp(function)
            if function.name == standalone.MAIN:
                user.require(unit.foreign, compiler.table)
            if all(map(user.implements, unit.foreign)):
                units.append((function, unit))
    return units


def _callees(body: Body | None) -> Iterator[Function]:
    for binding in walk(body.block) if body else ():
        if isinstance(binding.op, Call):
            yield binding.op.function


def _partners(compiler: Compiler, function: Function) -> list[Function]:
    """Printed, the two passes are hand-written, and one is no use without the other."""
    name = function.name
    if function.origin is Origin.HELPER or not name.derivations:
        return []
    if name.derivations[0] not in _PASSES:
        return []
    return [compiler.table.lookup(name.inner.derived(derivation)) for derivation in _PASSES]


def _is_own(compiler: Compiler, function: Function) -> bool:
    """Knossos's prelude declares ours again, and asks for its derivatives."""
    if function.origin is Origin.DERIVED:
        function = compiler.table.lookup(DerivedFun((), function.name.base))
    return function.origin is Origin.USER and function.span is not None
