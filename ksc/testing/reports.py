"""What a check found, in words."""

from __future__ import annotations

import json
import re
import shlex
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ksc.calling.containers import members
from ksc.driver.listing import spoken
from ksc.lang.types import tangent
from ksc.testing.checker import Failure, Plan, Report
from ksc.testing.inputs import plain
from ksc.testing.subjects import Subject
from ksc.testing.vectors import value_of

_ADVICE = (
    "Say what is valid with --range, --shape or --like; in Python, `ranges`, `shapes` or `like`."
)


def complaint(report: Report, subject: Subject) -> str:
    """Why a function did not pass."""
    name = spoken(report.function)
    if report.error:
        return f"{name} cannot be checked: {report.error}"
    if report.failure:
        lines = [
            *_failure(report, report.failure, subject),
            _command(report, report.failure, subject),
        ]
        return "\n".join(lines)
    lines = [f"{name}: too few valid inputs: {report.valid}, and {report.needed} are needed"]
    lines += [f"  {count} set aside: {cause}" for cause, count in report.set_aside.most_common(3)]
    return "\n".join([*lines, _ADVICE])


def _failure(report: Report, failure: Failure, subject: Subject) -> Iterator[str]:
    fault, function = failure.fault, failure.fault.point.function
    rows = {"mode": fault.mode}
    names = [param.name for param in report.function.params]
    inputs = [(name, _json(value)) for name, value in zip(names, failure.input, strict=True)]
    if subject.arguments:
        params = zip(subject.arguments.parts.values(), failure.input, strict=True)
        inputs = [(param.name, _json(_as_data(param.unpacked(x)))) for param, x in params]
    if function is not report.function:  # a derivative, which was checked in its turn
        inputs = [("argument", _json(value_of(fault.point.x, function.arg_type)))]
    details: dict[str, Any] = {}
    if probe := fault.probe:
        direction, cotangent = fault.point.direction(probe.dx), fault.point.cotangent(probe.dy)
        details["direction"] = value_of(direction, tangent(function.arg_type))
        if fault.mode != "fwd":
            details["cotangent"] = value_of(cotangent, tangent(function.result))
    details |= fault.details
    table = [*rows.items(), *inputs]
    table += [
        (k, v if isinstance(v, str) else _json(_rounded(plain(v)))) for k, v in details.items()
    ]
    width = max(len(label) for label, _ in table)
    yield f"{spoken(report.function)}: {spoken(fault.culprit)} {fault.problem}"
    yield from (f"  {label:{width}}  {text}" for label, text in table)
    yield failure.blame


def _command(report: Report, failure: Failure, subject: Subject) -> str:
    """A program that came from a string has no file for the command line to read."""
    program, plan = subject.program, subject.plan
    *others, file = [source.name for source in program.sources]
    name, function = str(report.function.name), f"module[{str(report.function.name)!r}]"
    at, written = [_json(failure.input)], repr(failure.input)
    if subject.arguments:
        args = subject.arguments.unpacked(failure.input)
        others, file, name, function = [], subject.file, subject.title, subject.title
        at, written = [_json(_as_data(arg)) for arg in args], _as_code(args)
    if plan.backend == "both" != report.backend:  # it failed before anything was compiled
        plan = replace(plan, backend="interpreter")
    options: dict[str, Any] = {"seed": failure.seed}
    for key in "order", "tolerance", "wrt", "backend":
        if getattr(plan, key) != getattr(Plan(), key):
            options[key] = getattr(plan, key)
    if not Path(file).is_file():
        listed = "".join(f", {name}={value!r}" for name, value in options.items())
        return f"To see it again: check_gradient({function}, at={written}{listed})"
    words = ["ksc", "check", file, name, "--at", *at]
    for name, value in options.items():
        words += [f"--{name}", ",".join(value) if name == "wrt" else str(value)]
    words += [word for other in others for word in ("--with", other)]
    words += [word for path, _ in program.settings.cpp for word in ("--cpp", path)]
    if program.settings.passes != "default":
        words += ["--passes", program.settings.passes]
    return f"To see it again: {shlex.join(words)}"


def _as_data(value: Any) -> Any:
    if (found := members(value)) is None:
        return plain(value)
    items = {key: _as_data(item) for key, item in found.items()}
    return list(items.values()) if isinstance(value, tuple | list) else items


def _as_code(args: object) -> str:
    with np.printoptions(threshold=sys.maxsize, linewidth=sys.maxsize, floatmode="unique"):
        return re.sub(r"\barray\(", "np.array(", re.sub(r",\s+", ", ", repr(args)))


def _json(value: Any) -> str:
    return json.dumps(plain(value), ensure_ascii=False, default=repr)


def _rounded(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_rounded(each) for each in value]
    return float(f"{value:.9g}") + 0.0 if isinstance(value, float) else value
