"""`try`, where it can be told at compile time what is raised.

Note [Exceptions]
A program has no handlers: an error ends it. But many a `try` only asks about types, attributes and
imports, which staging settles. Then the body either raises on every run, and staging goes on in the
handler, or raises nothing that is caught. Any other `try` is refused.

Most exceptions are written by `require`, which sees whether they would be caught. The prelude has
checks of its own, and Python raises where IEEE arithmetic does not, so a `try` that catches one of
those may hold no work on data at all.
"""

from __future__ import annotations

from collections.abc import Callable

from numpy.linalg import LinAlgError

from ksc.python.code import builder
from ksc.python.code.faults import Caught, Diverges, refuse_to_catch

_OF_ANY_WORK = (
    ValueError,
    IndexError,
    ZeroDivisionError,
    OverflowError,
    FloatingPointError,
    LinAlgError,
    MemoryError,
    RuntimeWarning,
)


def attempt(body: Callable[[], object], kinds: tuple[type[BaseException], ...]) -> Caught | None:
    """Stages the body, up to the point where it raises one of these, if it does."""
    program = builder.current()
    span, work, calls, level = program.span, program.work, program.calls, len(program.catching)

    def check() -> None:
        risks = [kind for kind in _OF_ANY_WORK if issubclass(kind, kinds) and program.work > work]
        for kind in kinds if program.calls > calls else risks:
            with builder.located(span):
                refuse_to_catch(kind)

    caught = None
    program.catching.append((kinds, program.scopes[-1]))
    try:
        body()
    except (Caught, Diverges) as end:
        if not (isinstance(end, Caught) and end.level == level):
            check()
            raise
        caught = end
    finally:
        program.catching.pop()
    check()
    return caught
