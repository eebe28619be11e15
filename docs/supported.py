"""Writes supported.md from the rules of the Python front end: `python docs/supported.py`."""

import inspect
import textwrap
from importlib import import_module
from pathlib import Path

import numpy as np

from ksc.python import dispatch, translation  # noqa: F401

PAGE = Path(__file__).with_suffix(".md")
WIDTH = 100
VERSION = "NumPy " + ".".join(np.__version__.split(".")[:2])

MODULES = """builtins math cmath operator functools itertools dataclasses copy warnings numpy
numpy.linalg numpy.fft numpy.lib.stride_tricks numpy.polynomial.polynomial
numpy.polynomial.chebyshev numpy.polynomial.hermite numpy.polynomial.hermite_e
numpy.polynomial.laguerre numpy.polynomial.legendre scipy.fft scipy.integrate scipy.linalg
scipy.signal scipy.sparse scipy.sparse.linalg scipy.spatial.distance scipy.special
scipy.stats""".split()  # noqa: SIM905
CLASSES = {
    "numpy.ndarray": np.ndarray,
    "numpy.ufunc": np.ufunc,
    "list": list,
    "tuple": tuple,
    "dict": dict,
    "set": set,
}

INTRODUCTION = f"""\
# The Python functions that compile

These are the functions, methods and attributes that compiled Python can use. Each gives the value,
dtype and shape that the original does, and a view where the original gives one. A call of any other
function of these modules is refused, and so is a parameter that is listed as missing.
`ksc.ext.overload` adds a function.

`python docs/supported.py` writes this page from the compiler's own tables, for {VERSION}.

- A ufunc takes `out`, `where` and `dtype`, and has the methods under `numpy.ufunc`. One with two
  results, such as `divmod`, takes only its inputs.
- Some values are refused though the parameter is not: a string for the `bins` of `histogram`, say.
  The message then says what to write.
- An axis, a mode and the number of a function's results must be known at compile time. If an
  argument decides one, the function compiles once for each value of that argument.
- A distribution of `scipy.stats` may be frozen, and has `pdf` or `pmf`, `cdf`, `sf` and their
  logarithms. `norm` has `ppf` and `isf` too, and `multivariate_normal` only its density.
- Masked arrays are refused, so `numpy.ma.isMaskedArray` and `is_masked` give False.
- `optimize` of `einsum` changes nothing: the operands are always contracted two at a time.
- `squeeze` with no `axis` knows which extents of an argument are 1. It refuses, at run time, a
  computed extent that turns out to be 1; so does `cov` of that many variables.
"""


def rule_of(function):
    """What is compiled in place of a function, or None."""
    if not dispatch.has_rule(function):
        kinds = "biufc" if isinstance(function, np.ufunc) else ""
        return next((function for kind in kinds if (function, kind) in dispatch.RULES), None)
    rule = dispatch.RULES.get(function)
    return rule.run if isinstance(rule, dispatch.Intrinsic) else rule


def members():
    """The title of each section, and its public names with what they stand for."""
    owners = {name: import_module(name) for name in MODULES} | CLASSES
    for title, owner in owners.items():
        public = sorted(getattr(owner, "__all__", None) or dir(owner))
        found = {name: getattr(owner, name) for name in public if not name.startswith("_")}
        yield title, {name: value for name, value in found.items() if _is_compiled(value)}


def _is_compiled(value):
    subscript = getattr(type(value), "__getitem__", None)
    is_subscripted = type(value).__module__.startswith("numpy.lib") and dispatch.has_rule(subscript)
    is_folded = callable(value) and dispatch.has_rule(value)
    return is_subscripted or is_folded or rule_of(value) is not None


def parameters(function):
    """None, if Python cannot tell."""
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return None


def missing(function):
    """The names of the original's parameters that its rule lacks."""
    theirs, ours = parameters(function), parameters(rule_of(function))
    if isinstance(function, np.ufunc) or not (theirs and ours):
        return []
    if any(p.kind is p.VAR_KEYWORD for p in ours):
        return []
    takes_more = any(p.kind is p.VAR_POSITIONAL for p in ours)
    count = len(theirs) if takes_more else sum(p.kind <= p.POSITIONAL_OR_KEYWORD for p in ours)
    optional = [
        p
        for k, p in enumerate(theirs)
        if p.default is not p.empty and not (k < count and p.kind is p.POSITIONAL_ONLY)
    ]
    return [p.name for p in optional if p.name not in {own.name for own in ours}]


def _code(names):
    return " ".join(f"`{name}`" for name in names)


def section(title, functions):
    lines = [f"## `{title}`", ""]
    general = [name for name, f in functions.items() if f not in dispatch.FOLDED or rule_of(f)]
    if general:
        lines += [textwrap.fill(_code(general), WIDTH), ""]
    if constant := [name for name in functions if name not in general]:
        lines += [textwrap.fill(f"Only of constants: {_code(constant)}", WIDTH), ""]
    lacking = {}
    for name, function in functions.items():
        if names := missing(function):
            lacking.setdefault(_code(names), []).append(name)
    if lacking:
        rows = [f"| {_code(names)} | {lacks} |" for lacks, names in lacking.items()]
        lines += ["| functions | missing parameters |", "|---|---|", *rows, ""]
    return "\n".join(lines)


def page():
    return "\n".join([INTRODUCTION, *(section(title, each) for title, each in members() if each)])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
