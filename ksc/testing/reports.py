"""What a check found, in words."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ksc.driver.program import Program
from ksc.lang.types import tangent
from ksc.testing.checker import Failure, Plan, Report
from ksc.testing.inputs import plain
from ksc.testing.vectors import value_of

_ADVICE = (
    "Say what is valid with --range, --shape or --like; in Python, `ranges`, `shapes` or `like`."
)


def complaint(report: Report, program: Program, plan: Plan) -> str:
    """Why a function did not pass."""
    name = report.function.name
    if report.error:
        return f"{name} cannot be checked: {report.error}"
    if report.failure:
        lines = [*_failure(report, report.failure), _command(report, report.failure, program, plan)]
        return "\n".join(lines)
    lines = [f"{name}: too few valid inputs: {report.valid}, and {report.needed} are needed"]
    lines += [f"  {count} set aside: {cause}" for cause, count in report.set_aside.most_common(3)]
    return "\n".join([*lines, _ADVICE])


def _failure(report: Report, failure: Failure) -> Iterator[str]:
    fault, function = failure.fault, failure.fault.point.function
    rows = {"mode": fault.mode}
    names = [param.name for param in report.function.params]
    inputs = [(name, _json(value)) for name, value in zip(names, failure.input, strict=True)]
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
    yield f"{report.function.name}: {fault.culprit.name} {fault.problem}"
    yield from (f"  {label:{width}}  {text}" for label, text in table)
    yield failure.blame


def _command(report: Report, failure: Failure, program: Program, plan: Plan) -> str:
    """A program that came from a string has no file for the command line to read."""
    *others, file = [source.name for source in program.sources]
    options: dict[str, Any] = {"seed": failure.seed}
    for name in "order", "tolerance", "wrt", "backend":
        if getattr(plan, name) != getattr(Plan(), name):
            options[name] = getattr(plan, name)
    if not Path(file).exists():
        listed = "".join(f", {name}={value!r}" for name, value in options.items())
        function = f"module[{str(report.function.name)!r}]"
        return f"To see it again: check_gradient({function}, at={failure.input!r}{listed})"
    words = ["ksc", "check", file, str(report.function.name), "--at", _json(failure.input)]
    for name, value in options.items():
        words += [f"--{name}", ",".join(value) if name == "wrt" else str(value)]
    words += [word for other in others for word in ("--with", other)]
    words += [word for path, _ in program.settings.cpp for word in ("--cpp", path)]
    if program.settings.passes != "default":
        words += ["--passes", program.settings.passes]
    return f"To see it again: {shlex.join(words)}"


def _json(value: Any) -> str:
    return json.dumps(plain(value), ensure_ascii=False)


def _rounded(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_rounded(each) for each in value]
    return float(f"{value:.9g}") + 0.0 if isinstance(value, float) else value
