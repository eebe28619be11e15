"""Indexing, views, aliases and dtypes act as in NumPy."""

import cmath
import itertools
import operator
from contextlib import suppress

import numpy as np
import pytest
from agreeing import agrees, jit, refusal, slope_agrees

import ksc

RNG = np.random.default_rng(0)
CUBE = RNG.normal(size=(3, 4, 5))
PICKS = np.array([2, -1, 0, 0])

SUBSCRIPTS = [
    lambda a, n: (1, -2, n),
    lambda a, n: (n, ...),
    lambda a, n: (..., None, slice(n, None, -2)),
    lambda a, n: (slice(-n, 99), slice(None, -n), slice(n - 9, n - 4, n)),
    lambda a, n: (slice(None, None, n - 3), slice(5, 1)),
    lambda a, n: PICKS,
    lambda a, n: (slice(None), PICKS, PICKS[:, None]),
    lambda a, n: (PICKS, slice(1, None), n),
    lambda a, n: (0, ..., [0, n]),
    lambda a, n: (None, [[0], [1]], None, [1, 3]),
    lambda a, n: a > 0,
    lambda a, n: (slice(None), a[0] > 0),
    lambda a, n: (a[:, 0, 0] > 0, n),
    lambda a, n: (n + 1, 0),
    lambda a, n: a[:, 1:, 0] > 0,
    lambda a, n: [],
]


@pytest.mark.parametrize("subscript", SUBSCRIPTS)
def test_subscripts_read_and_write(subscript):
    def f(a, n):
        key = subscript(a, n)
        before = a[key]
        a[key] += np.sin(a[key])
        after = a[key] * 2
        a[key] = 0.5
        return before, after, a

    if not isinstance(agrees(f, CUBE, 2), Exception):
        slope_agrees(f, CUBE, 2)


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[1:][::-1][0].T[2:],
        lambda a: a.reshape(-1, 2)[3:7],
        lambda a: a[1].ravel(),
        lambda a: a.transpose(1, 0, 2)[..., None],
        lambda a: np.asarray(a, float)[0, 0, 0, ...],
        lambda a: a[:, 1].flatten(),
        lambda a: np.array(a)[0],
        lambda a: a.astype(float)[[0]],
        lambda a: np.flip(a, (0, 2))[0],
    ],
)
def test_a_view_aliases_and_a_copy_does_not(view):
    def f(a):
        b = view(a)
        b *= 2
        a += 1
        return a, b

    agrees(f, CUBE)
    slope_agrees(f, CUBE)


def test_a_subscript_is_checked_against_the_view():
    assert "index 3 is out of range for size 2" in str(
        agrees(lambda x, i: x[1:3][i], np.arange(9.0), 3)
    )
    agrees(lambda x, i: np.ones(len(x))[i] + x[0], np.arange(3.0), -4)


def swaps(u, v, steps):
    for _ in range(steps):
        for i in range(1, len(u)):
            v[i] = np.sin(u[i - 1]) + u[i]
        u, v = v, u
    return u * 1, v.sum()


def rotates(u, v, steps):
    w = np.zeros_like(u)
    for k in range(steps):
        w[1:] = u[:-1] * v[1:]
        if k != 1:
            u, v, w = v, w, u
    u[0] = 9
    return w.sum()


def chooses(u, v, steps):
    z = u if steps > 1 else v
    z[1] = z[2] ** 2
    u[2] += 1
    return z.sum() + 2 * v[1]


def may_be_rebound(u, v, steps):
    for _ in range(steps):
        u[0] += 1
        u = u * v
    u /= 3
    return u.sum()


def keeps_the_best(u, v, steps):
    best = v
    for k in range(steps):
        u[k] *= -3
        if u[k] < 0:
            best = u
    u[0] = 5
    return sum(best * k for k in range(steps + 1))


@pytest.mark.parametrize("function", [swaps, rotates, chooses, may_be_rebound, keeps_the_best])
def test_aliases_that_the_data_decides(function):
    u, v = RNG.normal(size=(2, 5))
    for steps in range(5):
        agrees(function, u, v, steps)
    slope_agrees(function, u, v, 3)


def test_other_aliases_are_refused():
    def row(m, n):
        z = m[0] if n > m[0, 0] else m[1]
        z[0] = 0

    def appended(m, n):
        path = []
        for _ in range(len(m)):
            m += 1
            path.append(m)
        return path

    def reshaped(m, n):
        m.T.reshape(-1)[0] = 0

    def repeated(m, n):
        rows = [[0.0]] * len(m)
        rows[n][0] = 1.0
        return rows

    def copied(m, n):
        rows = [row * 2 for row in m]
        others = list(rows)
        rows[n][0] = 1.0
        return others

    for function in row, appended, reshaped, repeated, copied:
        assert "may or may not be" in refusal(function, CUBE[0], 1)
    assert "share their memory" in refusal(swaps, CUBE[0, 0, 1:], CUBE[0, 0, :-1], 1)


def test_a_gather_is_laid_out_like_its_indices():
    def flattened(x, k):
        rows = x[k]
        rows.shape = rows.size
        rows.reshape(2, -1)[0] = 0
        return rows

    agrees(flattened, CUBE[0, 0], PICKS.reshape(2, 2))
    assert "set the shape" in refusal(flattened, CUBE[0, 0], PICKS.reshape(2, 2).T)


def test_a_slice_of_one_place_stretches_or_is_empty():
    def centred(a):
        return a - a[:, :1], a[-1:] * 2, a[2:3].sum(), a[-1:0].shape

    for a in CUBE[0], CUBE[0, :2], CUBE[0, :0], CUBE[0, :, :0]:
        agrees(centred, a)


def test_masks():
    def averages(x, r):
        return [x[(r > k / 4) & (r < 1)].mean() for k in range(3)], np.prod(x[r < 0] * 2)

    def put_back(x, r):
        keep = r > 0
        old = x[keep]
        x[keep] = np.sqrt(r[keep]) + old
        r[r > 0.5] = r[r > 0.5] ** -1.5
        r.T[r.T < 0] *= 3
        keep[0] = False
        x[keep] -= old.sum()
        return old, x[keep] + r[keep], (old * 2).sum()

    def other_mask(x, r):
        x[r > 0] = x[::-1][r[::-1] > 0]
        picked = x[r > 0]
        picked += 1
        for _ in range(len(x)):
            x += picked.sum()

    for function in averages, put_back, other_mask:
        agrees(function, CUBE[0], CUBE[1])
        slope_agrees(function, CUBE[0], CUBE[1])

    def unselected_cannot_fail(k):
        k[k >= 0] = 2 ** k[k >= 0]
        return (3 ** k[k >= 0]).sum()

    agrees(unselected_cannot_fail, PICKS)


def test_broadcasting():
    def f(a, b, k):
        a[:k] += b
        return a[:k] * b[:, None], a[k:] - a[:1]

    for rows, size, k in itertools.product((1, 3), (1, 2), (0, 1, 2)):
        agrees(f, RNG.normal(size=rows), RNG.normal(size=size), k)


def test_out_and_the_methods_of_ufuncs():
    def f(a, picks):
        np.multiply(a[0], a[1], a[2])
        np.sin(a[0], out=a[1], where=a[0] > 0)
        np.add.at(a, (0, picks), a[1, 0])
        np.maximum.at(a[1, 1], picks, 0.1)
        return (
            a,
            np.subtract.outer(a[0, 0], a[1]),
            np.subtract.reduce(a, 1),
            a.max((0, 2), keepdims=True),
        )

    agrees(f, CUBE, PICKS)
    slope_agrees(f, CUBE, PICKS)


DTYPES = [bool, np.int8, np.uint8, np.int32, np.int64, np.uint64, np.float32, float, complex]
OPERATORS = "add sub mul truediv floordiv mod pow and_ xor lshift rshift eq lt ge"


@pytest.mark.parametrize("name", OPERATORS.split())
def test_promotion_and_wrapping(name):
    function = getattr(operator, name)
    left, right = np.array([0, 1, 100, 127, -128, -3]), np.array([1, 0, 3, 2, 1, 5])
    pairs = []
    for a, b in [*itertools.product(DTYPES, DTYPES[1::3]), *zip(DTYPES, DTYPES, strict=True)]:
        x, y = left.astype(a), right.astype(b)
        x = x % 200 if a is np.uint64 and name == "pow" else x
        pairs += [(x, y), (x[2], y[2]), (x, 3), (2.5, y)]
    usable = []
    for pair in pairs:
        is_ordered = name in ("lt", "ge") and any(map(np.iscomplexobj, pair))
        with np.errstate(all="ignore"), suppress(TypeError):
            usable += [pair] * (function(*pair) is not None and not is_ordered)
    agrees(lambda pairs: [function(a, b) for a, b in pairs], tuple(usable))


def test_a_conversion_to_float32_rounds():
    def f(x, t):
        single = x.astype(np.float32)
        return single == x, single == t, single.astype(float) - x

    for backend in "interpreter", "cpp":
        agrees(f, np.arange(20) / 10, 0.1, backend=backend)


def test_float32_work_alone_is_compiled_as_float32():
    def f(x, scale=2):
        total = 0.0
        for value in np.exp(x) * scale:
            total += value
        return total, x / 3

    x = CUBE[0, 0].astype(np.float32)
    for args, floats in ((x,), "float32"), ((x, 0.1), "float64"), ((x, np.float64(2)), "float64"):
        agrees(f, *args[:1], *map(float, args[1:]))
        assert jit(f).specialise(args, {})[0].translation.floats == floats
    assert agrees(lambda x: (x, 0.1), x)[1] == 0.1


def test_an_object_that_is_returned_twice_is_one():
    first, (second, own) = jit(lambda x: ((y := x + 1), [y, x]))(CUBE)
    assert first is second and own is CUBE


def test_stores_and_casts():
    def f(whole, x, n):
        whole[:2] = x[:2] * 50
        whole[2] = n
        whole += whole
        return (
            x.astype(np.int8),
            np.float32(n),
            whole.sum(),
            (x > 0).sum(),
            -whole,
            np.array([n, x[0]]),
        )

    agrees(f, np.zeros(3, np.uint8), abs(CUBE[0, 0]), 200)
    assert isinstance(agrees(f, np.zeros(3, np.uint8), abs(CUBE[0, 0]), 300), OverflowError)
    assert isinstance(agrees(operator.iadd, np.zeros(3, int), 0.5), TypeError)


@pytest.mark.parametrize(
    "function",
    [
        np.exp,
        np.log,
        np.sqrt,
        np.sin,
        np.cos,
        np.tan,
        np.tanh,
        np.abs,
        np.angle,
        np.conj,
        np.sum,
        np.prod,
    ]
    + [
        lambda z: z**2 + z**-1.5 + 2**z,
        lambda z: z.real / z + z.imag,
        lambda z: z[:, None] @ z[None],
    ]
    + [lambda z: np.array([z, z[::-1]]), lambda z: [cmath.sqrt(w) * complex(w.imag, 1) for w in z]],
)
def test_complex_numbers(function):
    def parts(x):
        z = np.zeros(x.shape[1], complex)
        for k in range(len(z)):
            z[k] = x[0, k] + 1j * x[1, k]
        w = np.asarray(function(z))
        return w.real * 1, w.imag * 1

    agrees(lambda z: function(z), CUBE[0, 0] + 1j * CUBE[0, 1])
    slope_agrees(parts, CUBE[0])


@pytest.mark.parametrize("backend", ["interpreter", "cpp"])
def test_products_of_complex_arrays_are_fused_and_those_of_numbers_are_not(backend):
    def products(z):
        return (z * z).real, (z**2).real, np.square(z).real, (z[0] * z[0]).real

    x = 1 + 2.0**-30  # whose square loses 2^-60 when it is rounded
    *of_arrays, of_numbers = ksc.jit(products, backend=backend)(np.full(9, complex(x, x)))
    assert np.array_equal(of_arrays, np.full((3, 9), 2.0**-60))
    assert of_numbers == 0


@pytest.mark.parametrize("key", [0, np.array([True, False]), np.array([1, 0])])
def test_a_complex_number_is_not_stored_in_a_real_array(key):
    def store(a, key, z):
        a[key] = z

    for function in store, jit(store):
        with pytest.raises(TypeError, match="complex"):
            function(np.ones(2), key, 1j)


def test_what_a_mask_leaves_out_does_not_spoil_an_infinite_product():
    z, mask = np.array([1e200 + 1j, 1e200, 2]), np.array([True, True, False])
    assert jit(lambda z, mask: z[mask].prod())(z, mask) == complex(np.inf, 1e200)
