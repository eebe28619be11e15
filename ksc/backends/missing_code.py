"""What a backend says of a function for which it has no code."""

from __future__ import annotations

from ksc.lang.errors import Span
from ksc.lang.ir import Function
from ksc.lang.names import Derivation
from ksc.lang.registry import Obstacle
from ksc.lang.symbols import Symbols

_RULE_CLASSES = {derivation.value for derivation in Derivation}


def name_the_pass(backend: str, edef: Function, symbols: Symbols, span: Span | None) -> None:
    """Fails with the name of a pass that would call something else, if there is such a pass."""
    for kind, associate in symbols.associates(edef).items():
        if isinstance(associate, Function) and kind not in _RULE_CLASSES:
            raise Obstacle(
                f"the {backend} backend has no code for the edef `{edef.name}`\n"
                f"Run the pass replace:{kind} first, as in --passes replace:{kind},default",
                span or edef.span,
            )
