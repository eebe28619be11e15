"""Each function of the library against the original: value, dtype, aliasing, errors and gradient.

Each case is tried on one draw, and a quarter of them for their gradients.
`KSC_DRAWS=50 pytest tests/python/library` tries all of both, on that many draws.
"""

import cmath
import copy
import os
import zlib

import numpy as np
import numpy_cases
import pytest
import supported
from agreeing import agrees, floats, in_python, jit, slope_agrees
from drawn_arguments import Draw
from numpy import linalg as la

import ksc

DRAWS = int(os.environ.get("KSC_DRAWS", "0"))

SECTIONS = dict(supported.members())
UFUNCS = {f for f in SECTIONS["numpy"].values() if isinstance(f, np.ufunc) and not f.signature}
TABLE = {f"line{case.__code__.co_firstlineno}": case for case in numpy_cases.CASES} | {
    f"{ufunc.__name__}-{kind}": case
    for ufunc in sorted(UFUNCS, key=repr)
    for kind, case in zip(("any", "odd"), numpy_cases.cases_of(ufunc), strict=True)
    if case
}

pytestmark = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.2.0", reason="the cases call NumPy's newer functions"
)


def spoiled(value):
    """Gives a copy, and then writes to each array: that shows which arguments they are views of."""
    if isinstance(value, tuple):
        return tuple(spoiled(member) for member in value)
    if isinstance(value, list):
        return [spoiled(member) for member in value]
    if not isinstance(value, np.ndarray):
        return value
    kept = value.copy()
    value[...] = value == 0
    return kept


def real(value):
    if isinstance(value, tuple):
        return tuple(real(member) for member in value)
    is_complex = isinstance(value, (np.ndarray, np.generic)) and np.iscomplexobj(value)
    return value.real + value.imag if is_complex else value


def outcome(function, args):
    try:
        return in_python(function, copy.deepcopy(args), {})
    except Exception as error:
        return error


def draws(name, *, smooth):
    """Arguments, and the original's result or error, until there have been enough results."""
    case, wanted = TABLE[name], max(DRAWS, 1)
    seed = zlib.crc32(" ".join(case.__code__.co_names or [name]).encode())
    for attempt in range(50 * wanted):
        args = Draw([seed, attempt], smooth=smooth).arguments(case)
        result = outcome(case, args)
        print(args)
        yield args, result
        wanted -= not isinstance(result, Exception)
        if not wanted:
            return
    assert smooth, "the original rejects nearly every draw"


def compare(case, args):
    def probe(*given):
        return spoiled(case(*given))

    # A view may be read-only; and of a strided array, ksc does not know what `reshape` gives.
    is_strided = any(isinstance(a, np.ndarray) and not a.flags.c_contiguous for a in args)
    if is_strided or isinstance(outcome(probe, args), Exception):
        agrees(case, *args)
    try:
        agrees(probe, *args)
    except ksc.CompileError as refusal:
        if not (is_strided and "may or may not be" in str(refusal)):
            raise


@pytest.mark.parametrize("name", TABLE)
def test_values_and_aliasing(name):
    case = TABLE[name]
    for args, result in draws(name, smooth=False):
        if not isinstance(result, Exception):
            try:
                compare(case, args)
            except ksc.CompileError:
                if not any(map(np.iscomplexobj, args)):  # they have no order, and fewer kernels
                    raise
        elif "math" not in case.__code__.co_names:  # outside their domains, those follow IEEE
            with pytest.raises(ksc.KscError):
                jit(case)(*args)


SMOOTH = [name for name in TABLE if not name.endswith("odd")]


@pytest.mark.parametrize("name", SMOOTH if DRAWS else SMOOTH[::4])
def test_gradients(name):
    case = TABLE[name]
    for args, result in draws(name, smooth=True):
        values = floats(real(result))
        if values.size and floats(args).size and np.isfinite(values).all():
            slope_agrees(lambda *given: real(case(*given)), *args)


def test_inverse_functions_keep_to_their_side_of_a_cut():
    def inverses(z):
        circular = np.arcsin(z), np.arccos(z), np.arctan(z), cmath.acos(z[0])
        return circular, np.arcsinh(z), np.arccosh(z), np.arctanh(z), cmath.isclose(z[0], z[1])

    parts = -2.0, -0.5, -0.0, 0.0, 1e-9, 3.0
    agrees(inverses, np.array([complex(x, y) for x in parts for y in parts]))


def test_the_array_standards_names():
    def products(a):
        row = a[0, 0]
        pairs = la.matmul(a, a), la.tensordot(a, a, axes=1), la.vecdot(a, row), la.outer(row, row)
        running = np.cumulative_sum(a, axis=1, include_initial=True), np.cumulative_prod(row)
        others = la.cross(a, row), la.diagonal(a, offset=1), la.trace(a), la.matrix_transpose(a)
        return pairs, running, others

    agrees(products, np.arange(18.0).reshape(2, 3, 3) % 7)


def test_in_cpp():
    """The rest use the interpreter. These stand on what is written apart for each backend."""

    def mixed(odd, x):
        bits = np.signbit(odd), np.copysign(2.0, odd), np.frexp(odd), np.spacing(odd), np.modf(odd)
        tests = np.isnan(odd), np.isfinite(odd), np.fmax(odd, 1), odd.argmax(), np.nanargmin(odd)
        return bits, tests, np.histogram(x, 3), np.pad(np.roll(x, -1), 2, "reflect"), x.tolist()

    odd = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -2.5, 8.0, 1e-310, 1e300])
    got = agrees(mixed, odd, np.arange(5.0), backend="cpp")
    assert got[0][2][0][7] == np.frexp(1e-310)[0]
