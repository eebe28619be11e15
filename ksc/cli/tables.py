"""CSV files of numbers, as spreadsheets and data frames save them."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ksc.lang.errors import ArgumentError
from ksc.lang.types import BOOL, FLOAT, Tensor, Tuple, Type, leaves, scalar_of

Number = bool | int | float

_BOOLS = {"true": True, "false": False}
# A cell that is meant as a value, whether or not it can be read. A heading has none.
_VALUE = re.compile(
    r"[-?]|\W*(\d.*|nan|inf(inity)?|true|false|n/?a>?|null|none|(?<=#).*[!?])", re.IGNORECASE
)
# Not 1,234, whose comma could separate thousands.
_DECIMAL_COMMA = re.compile(r"[+-]?(?![1-9]\d{0,2},\d{3}$)\d*,\d+([eE][+-]?\d+)?")


@dataclass(frozen=True, slots=True)
class _Row:
    line: int
    cells: list[str]


def read_table(path: Path, types: Collection[Type]) -> object:
    """The file's numbers, laid out for a parameter of one of these types."""
    text = path.read_text("utf-8-sig", "replace")  # a heading may be in any encoding
    if "\0" in text:
        raise ArgumentError(f"{path} is not UTF-8 text: save it with that encoding")
    rows = _data_rows(path, _rows(text.replace("\N{MINUS SIGN}", "-")))
    commas = (cell for row in rows for cell in row.cells if "," in cell)
    point = "," if any(map(_DECIMAL_COMMA.fullmatch, commas)) else "."
    table = [[_number(path, row, k, point) for k in range(len(row.cells))] for row in rows]
    return _laid_out(path, table, types)


def _delimiter(text: str) -> str:
    """That of the last row, which is no title."""
    last = text.rstrip().rpartition("\n")[2].strip()
    return next((mark for mark in ";\t" if mark in last), ",")


def _rows(text: str) -> list[_Row]:
    """Those that are not blank. In a single column, `""` is a missing value."""
    lines = text.split("\n")
    reader = csv.reader(lines, delimiter=_delimiter(text), skipinitialspace=True)
    rows = [_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [row for row in rows if any(row.cells) or lines[row.line - 1] == '""']


def _data_rows(path: Path, rows: list[_Row]) -> list[_Row]:
    """Drops titles, the header, empty columns, and a data frame's row numbers."""
    start = next((k for k, row in enumerate(rows) if not _is_heading(row)), None)
    if start is None or not any(cell for row in rows for cell in row.cells):
        raise ArgumentError(f"{path} has no row of numbers")
    header, data = rows[start - 1 : start], rows[start:]
    columns = sorted({k for row in header + data for k, cell in enumerate(row.cells) if cell})
    end = columns[-1] + 1
    [model] = header or data[:1]
    for row in data:
        if len(row.cells[:end]) != len(model.cells[:end]):
            raise ArgumentError(
                f"{path}:{row.line}: this row has {len(row.cells)} cells, but that on line"
                f" {model.line} has {len(model.cells)}"
            )
    # Rows keep their numbers when a data frame is filtered, sorted or joined to another.
    is_unnamed = header and not model.cells[columns[0]]
    if is_unnamed and all(row.cells[columns[0]].isdecimal() for row in data):
        del columns[0]
    return [_Row(row.line, [row.cells[k] for k in columns]) for row in data]


def _is_heading(row: _Row) -> bool:
    """A data frame's columns may be named 0, 1, 2..., after a blank for its row numbers."""
    is_numbered = row.cells == ["", *map(str, range(len(row.cells) - 1))] and len(row.cells) > 1
    return is_numbered or (any(row.cells) and not any(map(_VALUE.fullmatch, row.cells)))


def _number(path: Path, row: _Row, column: int, point: str) -> Number:
    cell = row.cells[column]
    plain = cell.translate({ord("."): ",", ord(","): "."}) if point == "," else cell
    try:
        return int(plain) if plain.lstrip("+-").isdecimal() else float(plain)
    except ValueError:
        if cell.lower() in _BOOLS:
            return _BOOLS[cell.lower()]
    if not cell:
        raise ArgumentError(f"{path}:{row.line}: a cell is empty: write a number, or nan")
    raise ArgumentError(
        f"{path}:{row.line}: {cell!r} is not a plain number: write it like -1234{point}5,"
        " with a comma, a semicolon or a tab between cells"
    )


def _laid_out(path: Path, table: list[list[Number]], types: Collection[Type]) -> object:
    """The text cannot tell a column from a vector, nor 1.0 from 1 or true, but the type can."""
    scalars = {scalar_of(leaf) for t in types for leaf in leaves(t)}
    array = np.array(table, object)
    if FLOAT not in scalars or len(scalars) > 1:
        array = np.frompyfunc(lambda x: _narrowest(x, as_bool=scalars == {BOOL}), 1, 1)(array)
    axes = max(map(_axes, types), default=2)
    if axes < 2 and (1 not in array.shape or (axes == 0 and array.size > 1)):
        raise ArgumentError(
            f"{path} has {len(table)} rows of {len(table[0])}, but a {next(iter(types))} takes"
            f" {'one row or one column' if axes else 'one cell'}"
        )
    array = array.reshape([-1] * axes) if axes < 2 else array
    return array.astype(float) if scalars == {FLOAT} else array.tolist()


def _narrowest(x: Number, *, as_bool: bool) -> Number:
    if as_bool and x in (0, 1):
        return bool(x)
    return int(x) if isinstance(x, float) and x.is_integer() and abs(x) < 2**53 else x


def _axes(t: Type) -> int:
    """A tuple takes one too."""
    match t:
        case Tensor(rank, element):
            return rank + _axes(element)
        case Tuple(members):
            return 1 + max(map(_axes, members), default=0)
    return 0
