"""The map of associations, as text."""

from __future__ import annotations

from ksc.api.guard import guarded
from ksc.api.module import Module, program_of
from ksc.driver.compiler import Compiler
from ksc.driver.program import functions_named
from ksc.lang.ir import Function
from ksc.lang.symbols import Symbols


@guarded
def associations(module: Module, *names: str) -> dict[str, dict[str, str | int]]:
    """For each function, by its typed name, what stands for it in each class.

    With no names, the functions are those to which the program gives an associate. A name may be
    of the prelude or a plugin too, such as "[exp Float]".
    """

    def work(compiler: Compiler) -> dict[str, dict[str, str | int]]:
        named = [function for name in names for function in functions_named(compiler, name)]
        subjects = named or [subject for _, subject, _ in compiler.table.associations]
        return {str(f.name): associates_as_text(f, compiler.table) for f in subjects}

    return program_of(module).compile(work)


def associates_as_text(function: Function, symbols: Symbols) -> dict[str, str | int]:
    return {
        kind: str(value.name) if isinstance(value, Function) else value
        for kind, value in symbols.associates(function).items()
    }
