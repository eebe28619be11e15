"""What `($with "DIRECTIVE" e)` may say: something of a region's loops or calls, or a pipeline."""

from __future__ import annotations

import difflib
import re

from ksc.lang.errors import CompileError
from ksc.lang.ir import Directive
from ksc.opt.pipeline import PASSES, Pipeline, parse, passes_of
from ksc.opt.simplify import LOOP_DIRECTIVES

# For those that take an amount: a usual one, and the largest. Unrolling multiplies the code.
_AMOUNTS = {"unroll": (4, 64), "tile": (64, 2**20)}
KINDS = LOOP_DIRECTIVES | {"inline"}


def check(directive: Directive) -> Pipeline | None:
    """Refuses a directive that means nothing. Gives its passes, if that is what it names."""
    text = str(directive)
    word, *rest = re.split(r"([:(),|])", text.strip(), maxsplit=1)
    if word in _AMOUNTS:
        usual, most = _AMOUNTS[word]
        if directive.kind != word or not 1 <= (directive.amount or 0) <= most:
            obstacle = f"it needs an amount from 1 to {most:,}"
            raise refused(directive, obstacle, f'write "{word}:{usual}", for example')
        return None
    if text in KINDS:
        return None
    if word in KINDS and rest[:1] == [":"]:
        raise refused(directive, "it takes no amount", f'write "{word}"')
    if not rest[:1] or rest[0] == ":":
        if word not in PASSES:
            known = [*sorted(KINDS), *(name for name in PASSES if name not in KINDS)]
            nearest = difflib.get_close_matches(word, known, 1)
            advice = f'did you mean "{nearest[0]}"?' if nearest else f"try {', '.join(known)}"
            raise refused(directive, "there is no such directive or pass", advice)
    elif LOOP_DIRECTIVES.intersection(re.findall(r"[\w-]+", text)):
        obstacle = "a directive for loops cannot be part of a pipeline"
        raise refused(directive, obstacle, "put one $with inside another")
    passes = parse(text, directive.span)
    for step in passes_of(passes, within_names=False):
        if step.run is None:
            raise refused(directive, f"`{step}` works on whole functions", "name it in --passes")
    return passes


def refused(directive: Directive, obstacle: str, advice: str) -> CompileError:
    return CompileError(f'cannot honour "{directive}": {obstacle}; {advice}', directive.span)
