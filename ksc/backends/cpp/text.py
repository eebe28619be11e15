"""Names, literals and types in generated C++. A user's text never gets there unescaped."""

from __future__ import annotations

import math
import re
from collections import Counter
from functools import lru_cache

from ksc.lang.errors import Span
from ksc.lang.ir import Const
from ksc.lang.types import BOG, BOOL, FLOAT, STRING, UNIT, Type, depth, scalar_of
from ksc.loops.affine import Affine, Reg
from ksc.loops.ir import WIDE, Operand


class Names:
    """Gives each thing an identifier. It ends in a number, so it is never a keyword or a macro."""

    def __init__(self) -> None:
        self._given: dict[object, str] = {}
        self._taken: Counter[str] = Counter()
        self.sites: dict[str, str] = {}  # for each place, its identifier: see Note [Sites]

    def fresh(self, hint: str) -> str:
        stem = _stem(hint)
        self._taken[stem] += 1
        return f"{stem}_{self._taken[stem]}"

    def of(self, thing: object, hint: str) -> str:
        if thing not in self._given:
            self._given[thing] = self.fresh(hint)
        return self._given[thing]

    def reg(self, reg: Reg) -> str:
        return self.of(reg, reg.name)

    def site(self, span: Span | None) -> str:
        if span and str(span) not in self.sites:
            self.sites[str(span)] = self.fresh("site")
        return self.sites[str(span)] if span else "nullptr"

    def operand(self, operand: Operand) -> str:
        match operand:
            case Reg():
                return self.reg(operand)
            case Affine():
                text = operand.text(self.reg, _integer)
                return text if text.replace("_", "").isalnum() else f"({text})"
        return _literal(operand)


@lru_cache(maxsize=1024)
def _stem(hint: str) -> str:
    stem = "_".join(re.findall("[a-z0-9]+", hint.lower()))[:40]
    return stem if stem[:1].isalpha() else f"v{stem}"


def _integer(value: int) -> str:
    return f"{value}l" if value < 2**63 else f"ks::Integer({value}ul)"


def _literal(constant: Const) -> str:
    value = constant.value
    if constant.type is FLOAT and isinstance(value, float):
        special = '__builtin_nan("")' if math.isnan(value) else "__builtin_inf()"
        sign = "-" if math.copysign(1, value) < 0 else ""
        return f"ks::Float({value!r})" if math.isfinite(value) else f"ks::Float({sign}{special})"
    if constant.type is STRING and isinstance(value, str):
        return f"ks::String{{{quoted(value)}, {len(_encoded(value))}}}"
    if constant.type is BOOL:
        return "true" if value else "false"
    return "ks::Bog()" if constant.type is BOG else "ks::Unit()"


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def quoted(text: str) -> str:
    """A string literal in which every byte but the plainest is an octal escape."""
    escaped = re.sub(rb"[^\w .,:;/()=<>+*{}-]", lambda byte: b"\\%03o" % byte[0][0], _encoded(text))
    return f'"{escaped.decode()}"'


def scalar_type(scalar: Type) -> str:
    special = {UNIT: "ks::Unit", WIDE: "double"}
    return special.get(scalar) or f"ks::{str(scalar).removeprefix('$')}"


def cpp_type(leaf: Type) -> str:
    scalar = scalar_type(scalar_of(leaf))
    return f"ks::Array<{depth(leaf)}, {scalar}>" if depth(leaf) else scalar


def element_type(reg: Reg) -> str:
    if reg.lanes and reg.type == WIDE:
        return "ks::WideLanes"
    scalar = cpp_type(reg.type)
    return f"ks::Lanes<{scalar}>" if reg.lanes else scalar


def reg_type(reg: Reg) -> str:
    return element_type(reg) + ("*" if reg.pointer else "")
