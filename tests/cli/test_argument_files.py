"""Arguments of the command line that come in CSV files and NumPy's archives."""

import json
from pathlib import Path

import numpy as np
import pytest

TYPES = {
    "matrix": "(Tensor 2 Float)",
    "vector": "(Vec Float)",
    "scalar": "Float",
    "counts": "(Vec Integer)",
    "flags": "(Vec Bool)",
    "records": "(Vec (Tuple Float Integer Bool))",
}
MATRIX = [[1.5, -2.0], [0.0, 4000.0]]


@pytest.fixture
def read(command):
    """What a function of this name receives from a file, or the message if it is refused."""
    Path("m.ks").write_text("".join(f"(def {name} {t} (x : {t}) x)" for name, t in TYPES.items()))

    def read(name, file, contents=None, status=0):
        if contents is not None:
            Path(file).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        printed = command("run", "m.ks", name, f"@{file}", "--backend=interpreter", status=status)
        return printed if status else json.loads(printed)

    return read


@pytest.mark.parametrize(
    "saved",
    [
        "1.5,-2\n0,4e3\t",
        "\ufeffx1,x2\r\n1.5,-2\r\n0,4000\r\n\r\n",
        "1.5,, \N{MINUS SIGN}2\r0,, +4000\r",
        'Survey of 2024,,\n,,\n"a, b",c,\n"1.5","-2",\n,,\n0,4000,\n',
        "Größe;b\n1,5;-2\n0;4000\n".encode("cp1252"),
        "a\tb\n1.5\t-2\n0\t4000\n",
        ",a,b\n0,1.5,-2\n1,0,4000\n",
        ",a,b\n7,1.5,-2\n2,0,4000\n",
        ",0,1\n0,1.5,-2\n1,0,4000\n",
        '"","a","b"\n"1",1.5,-2\n"2",0,4000\n',
    ],
    ids=["plain", "BOM", "CR", "title", "German", "tabs", "pandas", "sorted", "unnamed", "R"],
)
def test_a_table_is_read_however_it_was_saved(read, saved):
    assert read("matrix", "x.CSV", saved) == MATRIX


@pytest.mark.parametrize(
    ("name", "saved", "value"),
    [
        ("vector", "y\n1\n2\n", [1.0, 2.0]),
        ("vector", "1,inf\n", [1.0, np.inf]),
        ("matrix", "1\n2\n", [[1.0], [2.0]]),
        ("scalar", "rate\n0.5\n", 0.5),
        ("counts", "1.000e+00\n9007199254740993\n", [1, 2**53 + 1]),
        ("flags", "TRUE\n0\n1\nFalse\n", [True, False, True, False]),
        ("records", "1,2,true\n0.5,3.0,false\n", [[1.0, 2, True], [0.5, 3, False]]),
    ],
)
def test_the_type_lays_a_table_out(read, name, saved, value):
    assert repr(read(name, "x.csv", saved)) == repr(value)


@pytest.mark.parametrize(
    ("name", "saved", "message"),
    [
        ("matrix", "a,b\n1,\n", "x.csv:2: a cell is empty"),
        ("vector", 'a\n1\n""\n3\n', "x.csv:3: a cell is empty"),
        ("vector", "N/A\n1\n", "x.csv:1: 'N/A' is not a plain number"),
        ("vector", "<NA>\n1\n", "x.csv:1: '<NA>' is not a plain number"),
        ("vector", "?\n1\n", "x.csv:1: '?' is not a plain number"),
        ("vector", "#DIV/0!\n1\n", "x.csv:1: '#DIV/0!' is not a plain number"),
        ("matrix", '1.5,"1,234.5"', "x.csv:1: '1,234.5' is not a plain number"),
        ("vector", "10²\n", "x.csv:1: '10²' is not a plain number"),
        ("vector", "1.O\n1\n", "x.csv:1: '1.O' is not a plain number"),
        ("matrix", "1,234;5\n", "x.csv:1: '1,234' is not a plain number"),
        ("matrix", "1,5;1.234\n", "x.csv:1: '1.234' is not a plain number"),
        ("matrix", "1,2\n\n3\n", "x.csv:3: this row has 1 cells, but that on line 1 has 2"),
        ("matrix", "price\n1,5\n", "x.csv:2: this row has 2 cells"),
        ("vector", "1,2\n3,4\n", "2 rows of 2, but a (Vec Float) takes one row or one column"),
        ("counts", "1\n2.5\n", "x[1] is the float 2.5"),
        ("matrix", "a,b\n", "no row of numbers"),
        ("matrix", "1,2".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_table_is_never_guessed_at(read, name, saved, message):
    assert message in read(name, "x.csv", saved, status=1)


def test_an_archive_gives_its_only_array_or_the_parameters(read):
    np.savez("one.npz", MATRIX)
    np.savez_compressed("named.npz", w=[1], x=MATRIX)
    assert read("matrix", "one.npz") == read("matrix", "named.npz") == MATRIX
    np.savez("others.npz", a=[1], b=[2])
    assert "['a', 'b']: save one alone, or name it 'x'" in read("vector", "others.npz", status=1)
    np.savez("pickled.npz", np.array([None]))
    assert "allow_pickle" in read("vector", "pickled.npz", status=1)
    cut = Path("one.npz").read_bytes()[:-30]
    assert "cannot read cut.npz" in read("vector", "cut.npz", cut, status=1)
