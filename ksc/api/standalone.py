"""Python functions as programs of their own, to be checked, explained, printed or exported."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ksc.api.examples import Examples, Unannotated
from ksc.api.python import PythonFunction
from ksc.driver.compiler_thread import on_compiler_thread
from ksc.driver.program import Program, Settings
from ksc.lang import forks

if TYPE_CHECKING:
    from ksc.python.standalone import Standalone

_ADVICE = (
    "Give example arguments, with --like or `like`; or annotate each parameter, as with float, int"
    " or np.ndarray[tuple[int, int], np.dtype[np.float64]]."
)


def standalone(
    function: PythonFunction, like: Sequence[object] | None, name: str | None = None
) -> Standalone:
    """For arguments of the types of `like`, or else of those that the annotations give."""
    with forks.postponed():
        from ksc.python import standalone as front

    name = name or function.__name__
    try:
        examples = Examples.of(function) if like is None else Examples(list(like))
        work = partial(front.standalone, function._function, function._steps, examples.args)
        found = on_compiler_thread(partial(work, _word(name), examples.pinned))
        if guessed := sorted(found.pinned & examples.made_up):
            raise Unannotated(f"`{guessed[0]}` must be known at compile time")
    except Unannotated as error:
        raise Unannotated(f"{name}: {error}\n{_ADVICE}") from None
    return found


def program_of(functions: Sequence[Standalone], settings: Settings) -> Program:
    sources = dict.fromkeys(source for each in functions for source in each.sources)
    cpp = dict.fromkeys([*settings.cpp, *(f for each in functions for f in each.translation.cpp)])
    return Program(tuple(sources), replace(settings, cpp=tuple(cpp)))


def _word(name: str) -> str:
    """`grad_loss`, for `grad(loss)`."""
    return name.replace("(", "_").rstrip(")").replace("<", "").replace(">", "")
