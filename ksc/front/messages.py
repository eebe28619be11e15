"""The wording of errors that suggest a mend."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from ksc.front import patterns
from ksc.front.patterns import Pattern
from ksc.front.reader import Word
from ksc.front.syntax import Apply, Definition, Name, base_type
from ksc.lang.errors import CompileError
from ksc.lang.limits import MAX_RANK
from ksc.lang.names import Derivation
from ksc.lang.types import FLOAT, INTEGER, Lam, Type

STRAY_LAMBDA = (
    "a `lam` can only be the direct operand of a primitive that takes one, such as `build`"
)

_LINEAR_MAPS = frozenset(
    {"lmZero", "lmOne", "lmScale", "lmScaleR", "lmDot", "lmAdd", "lmCompose", "lmFold"}
    | {"lmVCat", "lmHCat", "lmVCatV", "lmHCatV"}
)
LINEAR_MAP_FORMS = {"lmApply": "(lmApply ([D f] x) dx)", "lmApplyR": "(lmApplyR dy ([D f] x))"}
_OPERATORS = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "div",
    "<": "lt",
    ">": "gt",
    "<=": "lte",
    ">=": "gte",
    "==": "eq",
    "!=": "ne",
}
_CONSTANTS = {
    "e": "(exp 1.0)",
    "pi": "(pi)",
    "π": "(pi)",
    "true": "true",
    "false": "false",
    "inf": "+inf.0",
    "+inf": "+inf.0",
    "-inf": "-inf.0",
    "infinity": "+inf.0",
    "nan": "+nan.0",
}
COLON_NEEDS_SPACES = "(NAME : TYPE), with a space on each side of the colon"


def nearest(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches  # only a faulty program needs it

    offered = sorted(name for name in known if name.startswith("$") == word.startswith("$"))
    close = get_close_matches(word[:100], offered, n=1)
    return f"\nDid you mean `{close[0]}`?" if close else ""


def malformed_type(head: str) -> str:
    if head == "Tensor":
        return f"expected (Tensor RANK TYPE), with a rank from 1 to {MAX_RANK}"
    return f"`{head}` cannot be applied to these arguments"


def operand_list(argument: Pattern) -> str:
    return f"({', '.join(map(str, patterns.operands(argument)))})"


def signature(argument: Type, result: Type) -> str:
    return f"{operand_list(argument)} -> {result}"


def mismatch(actual: Type, expected: Type) -> str:
    """How to mend the commonest confusion of types, if this is it."""
    if (actual, expected) == (INTEGER, FLOAT):
        return "\nConvert an Integer with `to_float`, or write a literal as 1.0."
    return ""


def agreed_base_type(name: Name, argument: Pattern) -> Pattern:
    """The type that `name` has, or ought to have, if its function takes `argument`."""
    inferred = base_type(name.derivations, argument)
    if name.type is not None and inferred not in (None, name.type):
        cause = f"the name says that `{name.base}` takes {name.type}, but here it takes {inferred}"
        raise CompileError(cause, name.span)
    agreed = inferred if name.type is None else name.type
    if agreed is not None:
        return agreed
    if Derivation.SUFREVPASS in name.derivations:
        cause = f"`{name}` needs its base function's type: write [{name.base} TYPE]"
        raise CompileError(cause, name.span)
    cause = (
        f"`{name}` takes two operands, the argument of `{name.base}` and a derivative, "
        f"not {operand_list(argument)}\nPass several arguments as one tuple."
    )
    raise CompileError(cause, name.span)


def not_an_operand(function: str, t: Type) -> str:
    if function in _LINEAR_MAPS:
        return unknown_function(function, ())
    return f"a value of type {t} cannot be an operand of `{function}`"


def misapplied_linear_map(form: str) -> str:
    return f"expected {LINEAR_MAP_FORMS[form]}: no other linear map is supported"


def unknown_function(name: str, known: Iterable[str]) -> str:
    if name in LINEAR_MAP_FORMS:
        return misapplied_linear_map(name)
    if name in _LINEAR_MAPS:
        return (
            f"`{name}` is not supported\n"
            "Of the linear maps, only `lmApply` and `lmApplyR` of ([D f] x) are."
        )
    mend = f"\nDid you mean `{_OPERATORS[name]}`?" if name in _OPERATORS else nearest(name, known)
    return f"unknown function `{name}`{mend}"


def not_a_function(call: Apply) -> str:
    """For the name of a variable, or for `lam` in a form that is no `lam`."""
    match call.name.base, call.operands:
        case "lam", [Apply(Name(_, word), [Word(colon), *_]), _] if ":" in word + colon:
            pass
        case "lam", [Apply(Name(_, word)), _] if ":" in word:
            pass
        case "lam", _:
            return "expected (lam (NAME : TYPE) BODY)"
        case name, _:
            advice = "A variable cannot be called, and parentheses never group."
            return f"unknown function `{name}`\n{advice}"
    example = f"({word.partition(':')[0] or 'x'} : TYPE)"
    return f"expected a parameter: {COLON_NEEDS_SPACES}\nWrite (lam {example} BODY)."


def unknown_variable(
    name: str, known: Collection[str], *, is_function: bool, is_nullary: bool
) -> str:
    if is_nullary:
        mend = f"\n`{name}` is a function with no operands: write ({name})."
    elif constant := _CONSTANTS.get(name.lower().rpartition(".")[2]):
        mend = f"\nFor the constant, write {constant}."
    elif name[0] == "-" and name[1:] in known:
        mend = f"\nTo negate it, write (neg {name[1:]})."
    elif name.strip(",") in known or name == ",":
        mend = "\nOperands are separated by spaces, with no commas."
    elif name in _OPERATORS:
        mend = f"\nThe function comes first, as in ({_OPERATORS[name]} a b)."
    elif not (mend := nearest(name, known)) and is_function:
        mend = f"\nA function is not a value: call it, as in (lam (x : TYPE) ({name} x))."
    return f"unknown variable `{name}`{mend}"


def _accepted(name: str, overload: Definition) -> str:
    """The operands that one overload takes."""
    if overload.takes:
        numbers = zip(overload.name.numbers, patterns.numbered(name)[1], strict=True)
        return overload.takes.format_map(dict(numbers))
    assert overload.name.type is not None
    guards = " and ".join(map(str, overload.schema.guards))
    return f"{operand_list(overload.name.type)}{guards and f' where {guards}'}"


def _takes(overload: Definition, argument: Type) -> bool:
    if overload.name.type is None or overload.name.numbers:
        return False
    return patterns.match(overload.schema, overload.name.type, argument, {}) is not None


def no_overload(name: str, argument: Type, overloads: Sequence[Definition], generated: str) -> str:
    """`generated` describes the operands for which a plugin generates the function."""
    lines = [f"`{name}` cannot be applied to {operand_list(argument)}", "It takes:"]
    accepted = [_accepted(name, o) for o in sorted(overloads, key=lambda o: bool(o.takes))]
    lines += [f"  {operands}" for operands in [*accepted, generated] if operands]
    given = patterns.operands(argument)
    floats = patterns.evaluate(patterns.packed([FLOAT if t is INTEGER else t for t in given]), {})
    if INTEGER in given and any(_takes(overload, floats) for overload in overloads):
        lines.append(mismatch(INTEGER, FLOAT).strip())
    elif any(isinstance(t, Lam) for t in given) and "Lam" not in "".join(lines[1:]):
        lines.append(f"Note that {STRAY_LAMBDA}.")
    return "\n".join(dict.fromkeys(lines))
