"""The edefs of `prelude/numerics/terms.ks`. Here a term holds its coefficients, by column.

Adding tapes puts their parts in a row, so a term is the sum of its parts.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from ksc.backends.interpreter.arrays import TAPE_KIND, Typed
from ksc.backends.leaves import Array, Tape
from ksc.lang.ir import Function
from ksc.lang.types import FLOAT, INTEGER, Tensor


def _coefficients(*terms: Tape | None) -> dict[int, float]:
    total: dict[int, float] = defaultdict(float)
    for part in (part for term in terms if term for part in term.box):
        for column, value in part.items():
            total[column] += value
    return {column: value for column, value in total.items() if value}


def _term(coefficients: dict[int, float]) -> Tape | None:
    return Tape(TAPE_KIND, (coefficients,)) if coefficients else None


def unknown(column: np.int64) -> Tape | None:
    return _term({int(column): 1.0})


def scaled(weight: float, term: Tape | None) -> Tape | None:
    return _term({j: float(weight) * x for j, x in _coefficients(term).items() if weight})


def summed(a: Tape | None, b: Tape | None) -> Tape | None:
    return _term(_coefficients(a, b))


@Typed
def collected(_: Function, floats: str, terms: Array, columns: np.int64) -> Tape:
    rows = [sorted(_coefficients(term).items()) for term in terms]
    values = np.array([value for row in rows for _, value in row], floats)
    indices = np.array([column for row in rows for column, _ in row], np.int64)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int64)
    types = Tensor(1, FLOAT), Tensor(1, INTEGER), Tensor(1, INTEGER)
    return Tape(TAPE_KIND, ((types, (values, indices, starts)),))
