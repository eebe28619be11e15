"""Strings with numbers in them, which can only be printed or raised."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NoReturn

from ksc.python.code import builder
from ksc.python.code.faults import fail, refuse, refuse_if_reached
from ksc.python.code.integers import select
from ksc.python.code.terms import Atom, Int, as_bool, as_int
from ksc.python.dispatch import Intrinsic, attribute, folded, intrinsic
from ksc.python.values.arrays import Array
from ksc.python.values.cells import Staged, Value
from ksc.python.values.numbers import FLOAT64, INT64, Scalar, convert
from ksc.python.values.objects import description, is_constant, known

# The formats in which Python and C agree.
_SPEC = re.compile(
    r"(?P<align>[<>]?)(?P<flags>[+ ]?0?)(?P<width>\d{0,2})(?P<rest>(\.\d{1,2})?[eEfFgG]|d?)"
)


@dataclass(frozen=True, slots=True)
class Field:
    value: Value
    spec: str = ""


@dataclass(eq=False, slots=True)
class Text(Staged):
    pieces: tuple[str | Field, ...]

    @property
    def description(self) -> str:
        return "a string that the data decides"

    @property
    def unknowns(self) -> tuple[Atom, ...]:
        values = (piece.value for piece in self.pieces if isinstance(piece, Field))
        return tuple(atom for x in values if isinstance(x, Staged) for atom in x.unknowns)

    @staticmethod
    def joined(parts: Iterable[Value]) -> str | Text:
        pieces = [
            piece for part in parts for piece in (part.pieces if isinstance(part, Text) else [part])
        ]
        if all(isinstance(piece, str) for piece in pieces):
            return "".join(map(str, pieces))
        return Text(tuple(piece for piece in pieces if isinstance(piece, str | Field)))


@attribute.register
def _(text: Text, name: str) -> Value:
    if name not in ("lower", "upper", "casefold"):
        return NotImplemented

    def changed(piece: str | Field) -> str | Field:
        """Beyond ASCII, a letter's case may depend on its neighbours."""
        is_plain = isinstance(piece, str) and piece.isascii()
        return getattr(piece, name)() if is_plain else Field(Text((piece,)))

    return Intrinsic(lambda: Text(tuple(map(changed, text.pieces))))


@intrinsic()
def has_part(text: Value, part: Value) -> bool:
    """part in text"""
    if not isinstance(word := known(part, "the string that is searched for"), str):
        fail(TypeError, f"`in` a string needs a string, not {description(part)}")
    pieces = text.pieces if isinstance(text, Text) else (text,)
    found = any(word in piece for piece in pieces if isinstance(piece, str))
    if not found and isinstance(text, Text):
        cause = "ksc cannot search a string that the data decides"
        refuse(cause, "Test the numbers in it.", text.unknowns)
    return found


@intrinsic(format, str)
def formatted(value: Value = "", spec: Value = "") -> str | Text:
    spec = str(known(spec, "a format"))
    if isinstance(value, Array) and not value.rank:
        value = value.item(())
    if is_constant(value):
        try:
            return format(value, spec) if spec else str(value)
        except (TypeError, ValueError) as error:
            fail(type(error), str(error))
    return value if isinstance(value, Text) and not spec else Text((Field(value, spec),))


@intrinsic(repr)
def represented(value: Value) -> str | Text:
    if is_constant(value):
        return repr(value)
    is_numpy = isinstance(value, Scalar) and value.python_type.__module__ == "numpy"
    if isinstance(value, Scalar) and is_numpy and value.dtype.kind != "b":
        return Text.joined([f"np.{value.dtype}(", formatted(value), ")"])
    return Text.joined(["np.", formatted(value), "_"]) if is_numpy else formatted(value)


@intrinsic(str.format)
def format_method(template: str, *args: Value, **named: Value) -> str | Text:
    parts: list[Value] = []
    following = iter(args)
    for literal, name, spec, conversion in string.Formatter().parse(template):
        parts.append(literal)
        if name is not None:
            if not (name == "" or name.isdigit() or name in named) or "{" in (spec or ""):
                refuse(f"ksc cannot fill the field `{name}` of this format", "Use an f-string.")
            value = named[name] if name in named else args[int(name)] if name else next(following)
            parts.append(formatted(represented(value) if conversion == "r" else value, spec))
    return Text.joined(parts)


def percent(template: str, values: Value) -> str | Text:
    """template % values"""
    given = list(values) if isinstance(values, tuple) else [values]
    parts: list[Value] = []
    for k, piece in enumerate(re.split(r"(%[^a-zA-Z%]*[a-zA-Z%])", template)):
        if k % 2 == 0 or piece == "%%":
            parts.append(piece[k % 2 :])
        elif not given:
            fail(TypeError, "not enough arguments for format string")
        elif is_constant(value := given.pop(0)):
            parts.append(piece % (value,))
        elif piece in ("%s", "%r"):
            parts.append(formatted(value) if piece == "%s" else represented(value))
        else:
            if piece[-1] in "di" and isinstance(value, Scalar):
                value = Scalar(convert(value, INT64), INT64)
            parts.append(formatted(value, piece[1:].replace("-", "<").replace("i", "d")))
    return Text.joined(parts)


@intrinsic(print)
def print_(*values: Value, sep: Value = " ", end: Value = "\n", flush: Value = False) -> None:
    parts = [part for value in values for part in (" " if sep is None else sep, _shown(value))]
    text = Text.joined([*parts[1:], "\n" if end is None else end])
    for piece in text.pieces if isinstance(text, Text) else [text]:
        builder.perform("$print", piece) if isinstance(piece, str) else _print_field(piece)


def _shown(value: Value) -> str | Text:
    if type(value) is not tuple or is_constant(value):
        return formatted(value)
    parts = [
        part
        for member in value
        for part in (", ", _shown(member) if type(member) is tuple else represented(member))
    ]
    return Text.joined(["(", *parts[1:], ",)" if len(value) == 1 else ")"])


def _print_field(field: Field) -> None:
    x, spec = field.value, _SPEC.fullmatch(field.spec)
    if not isinstance(x, Scalar) or x.dtype.kind == "c":
        refuse_if_reached(f"ksc cannot print {description(x)}", "Print real numbers, or return it.")
    if x.dtype.kind == "b" and not field.spec:
        builder.perform("$print", select(as_bool(x.atom), "True", "False"))
    elif x.dtype.kind == "f" and not field.spec:
        builder.perform("$print_shortest", x.atom, x.dtype.itemsize < 8)
    elif (
        spec
        and (spec["rest"] not in "d" or x.dtype.kind != "f")
        and not (spec["align"] and "0" in spec["flags"])
    ):
        start = f"%{'-' * (spec['align'] == '<')}{spec['flags']}{spec['width']}"
        if spec["rest"] in "d":
            builder.perform(
                "$print_as", f"{start}l{'u' if x.dtype.kind == 'u' else 'd'}", convert(x, INT64)
            )
        else:
            builder.perform("$print_as", start + spec["rest"], convert(x, FLOAT64))
    else:
        refuse(
            f"ksc cannot print a number in the format {field.spec!r}",
            "Use one such as `8.3f`, `.2e` or `5d`.",
        )


@dataclass(eq=False, slots=True)
class Error(Staged):
    """An exception that has been made, and may be raised."""

    kind: type[BaseException]
    args: Sequence[Value]

    @property
    def description(self) -> str:
        return "an exception"

    def throw(self) -> NoReturn:
        """The message has room for two integers. Any other number is left out."""
        text = Text.joined([part for arg in self.args for part in (", ", _shown(arg))][1:])
        message = ""
        numbers: list[Int] = []
        for piece in text.pieces if isinstance(text, Text) else [text]:
            x = piece.value if isinstance(piece, Field) else None
            if isinstance(x, Scalar) and x.dtype.kind == "i" and len(numbers) < 2:
                message += "{}"
                numbers.append(as_int(x.atom))
            else:
                message += piece.replace("{}", "{ }") if isinstance(piece, str) else "..."
        fail(self.kind, message, *numbers)


def exception_classes(value: Value) -> tuple[type[BaseException], ...]:
    """Those that an `except` names."""
    if isinstance(value, tuple):
        return tuple(kind for each in value for kind in exception_classes(each))
    if not (isinstance(value, type) and issubclass(value, BaseException)):
        refuse(f"`except` is given {description(value)}", "Name a class of exceptions.")
    return (value,)


folded(ord, chr)
unsupported_here = intrinsic()(refuse_if_reached)
