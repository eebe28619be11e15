"""Whether claimed slopes are those of a curve at 0, judged by finite differences.

Note [Steps]
No one step suits every function: a long one meets curvature and kinks, and a short one rounding. So
steps shrink by a constant ratio, each gives an extrapolated slope and an estimate of its error, and
the search ends as soon as every claim is met. A claim is called wrong only against the step with
the least error, and only if no other step gives cause to doubt that one. A kink at 0 needs no test
of its own: the two one-sided slopes differ at every step, which counts as error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ksc.backends.leaves import Array
from ksc.testing.engines import EPSILON

Curve: TypeAlias = Callable[[float], Array | None]  # None outside its domain

_RATIO = 4
_STEPS = [2.0**-8 / _RATIO**k for k in range(14)]
_MARGIN = 4  # by which an estimate of an error may fall short


@dataclass(frozen=True, slots=True)
class Estimate:
    step: float
    slope: Array
    truncation: Array
    bend: Array  # half the difference of the one-sided slopes


@dataclass(frozen=True, slots=True)
class Judgement:
    """Each array has an entry for each claim. A claim may be neither right nor wrong."""

    slope: Array
    error: Array
    right: Array
    wrong: Array


def estimates(curve: Curve, centre: Array) -> Iterator[Estimate]:
    """Richardson's extrapolation of central differences, over the last three steps."""
    previous: list[Array] = []
    previous_bend = centre
    for step in _STEPS:
        if (above := curve(step)) is None or (below := curve(-step)) is None:
            previous = []
            continue
        row = [(above - below) / (2 * step)]
        for order, coarser in enumerate(previous[:2], 1):
            row.append(row[-1] + (row[-1] - coarser) / (_RATIO ** (2 * order) - 1))
        bend = (above - centre + (below - centre)) / (2 * step)
        truncation = np.full(len(centre), np.inf)
        if previous:
            kink = abs(_RATIO * bend - previous_bend) / (_RATIO - 1)  # the bend at a step of 0
            truncation = abs(row[-1] - previous[-1]) + kink
        yield Estimate(step, row[-1], truncation, abs(bend))
        previous, previous_bend = row, bend


def judge(
    curve: Curve,
    centre: Array,
    claims: Array,
    tolerance: float,
    negligible: Array,
    rounding: Callable[[], tuple[Array, Array]],
) -> Judgement:
    """`rounding` measures that of the curve and of the claims. It is costly, and seldom needed."""
    found: list[Estimate] = []
    met = np.zeros(len(claims), bool)
    curvature = np.full(len(claims), np.inf)
    for each in estimates(curve, centre):
        # A slope that happens to be near 0 is measured against those around it.
        curvature = np.minimum(curvature, each.bend / each.step)
        allowed = tolerance * (abs(each.slope) + curvature / 10) + negligible
        resolved = (each.step == _STEPS[0]) | (EPSILON * abs(centre) / each.step <= allowed)
        met |= resolved & (abs(claims - each.slope) <= allowed)
        if met.all():
            return Judgement(claims, allowed, met, ~met)
        found.append(each)
    if not found:
        return Judgement(claims, np.full(len(claims), np.inf), met, met)

    noise, claim_noise = rounding()
    noise = noise + EPSILON * abs(centre)
    steps = np.array([[each.step] for each in found])
    slopes = np.array([each.slope for each in found])
    truncations = np.array([each.truncation for each in found])
    errors = truncations + noise / steps
    best = np.argmin(errors, axis=0), np.arange(len(claims))
    slope, error = slopes[best], errors[best]

    allowed = tolerance * (abs(slope) + curvature / 10) + negligible + _MARGIN * claim_noise
    fits = np.isfinite(errors) & (abs(claims - slopes) <= allowed + _MARGIN * errors)
    # A staircase has one slope from afar and another from close by, and either will do.
    other_scale = (fits & (abs(slopes - slope) > _MARGIN * (errors + error))).any(axis=0)
    rough = (steps < steps[best[0], 0]) & (truncations > _MARGIN * noise / steps)

    # A claim that is no number could be right only at a kink, so the least sign of one counts.
    precision = np.where(np.isfinite(claims), 1e-4, 1e-9)
    scale = abs(slope) + found[0].bend + abs(found[0].slope - slope) * (error < np.inf)
    flat = 1e-10 * abs(centre) + np.minimum(1e5 * noise, 1e-10)
    precise = error <= precision * scale + flat
    right = met | other_scale | (precise & fits[best])
    return Judgement(slope, error, right, precise & ~right & ~(fits & rough).any(axis=0))
