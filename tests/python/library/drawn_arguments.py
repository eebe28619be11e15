"""Arguments for a case, which are drawn by the names of its parameters."""

import inspect

import numpy as np

DTYPES = "dddfllibBLH?D"


class Draw:
    """One setting of sizes and dtypes. Each method gives the parameter of its name.

    A `smooth` one has only float64, with no ties and nothing empty, so that slopes can be compared.
    """

    def __init__(self, seed, *, smooth):
        self.random, self.smooth = np.random.default_rng(seed), smooth
        self.shape = tuple(self.extent() for _ in range(self.pick(1, 2, 2, 3)))
        self.length = self.extent()
        self.dtype = self.any_dtype()
        self.is_strided = self.pick(True, *[False] * 5)

    def arguments(self, case):
        return [getattr(self, name)() for name in inspect.signature(case).parameters]

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def extent(self):
        return self.pick(2, 3, 4) if self.smooth else self.pick(0, 1, 1, *[2, 3, 4, 5] * 3)

    def any_dtype(self):
        return np.dtype("d" if self.smooth else self.pick(*DTYPES))

    def array(self, shape, dtype):
        numbers = self.numbers(shape, dtype)
        return np.asfortranarray(numbers) if numbers.ndim > 1 and self.is_strided else numbers

    def numbers(self, shape, dtype):
        if self.smooth and dtype == "d":
            return self.random.normal(size=shape)
        whole = np.asarray(self.random.integers(-9, 10, shape))
        match np.dtype(dtype).kind:
            case "c":
                return np.asarray(whole / 4 + 1j * self.array(shape, "d"))
            case "f":
                return np.asarray(whole / 4, dtype)
            case "b":
                return np.asarray(whole > 0)
            case "u":
                return np.asarray(abs(whole), dtype)
        return whole.astype(dtype)

    # Arrays of the drawn shape

    def a(self):
        return self.array(self.shape, self.dtype)

    def b(self):
        return self.array(self.shape, self.any_dtype())

    def x(self):
        return self.array(self.shape, "d")

    y = x

    def mask(self):
        return self.array(self.shape, "?")

    def holes(self):
        """Some are NaN, if they can be."""
        a = self.a()
        if self.smooth or a.dtype.kind != "f":
            return a
        return np.where(self.random.random(a.shape) < 0.25, np.nan, a)

    def odd(self):
        """The floats at which functions tend to go wrong."""
        special = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 0.5, -2.5, 8.0, 1e-310, 1e300]
        return self.x() if self.smooth else self.random.choice(special, self.shape)

    odder = odd

    def thin(self):
        """It broadcasts to the drawn shape."""
        shape = [self.pick(1, n, n) for n in self.shape]
        return self.array(shape[self.pick(0, 0, 1) :], self.any_dtype())

    def at(self):
        """Positions that are valid on every axis."""
        return self.random.integers(-min(self.shape), max(min(self.shape), 1), self.shape)

    # Vectors and matrices

    def v(self):
        return self.array(self.length, self.dtype)

    def w(self):
        return self.array(self.length, self.any_dtype())

    def u(self):
        return self.array(self.extent(), self.any_dtype())

    def r(self):
        return self.array(self.length, "d")

    def rising(self):
        return np.cumsum(self.random.uniform(0.3, 1, self.length)) - 1

    def counts(self):
        return self.random.integers(0, 4, self.length)

    def m(self):
        return self.array((self.extent(), self.length), self.dtype)

    def s(self):
        return self.array((self.length,) * 2, self.any_dtype())

    def t(self):
        return self.array((self.extent(), self.length, 3), self.dtype)

    # Numbers and options

    def p(self):
        return float(self.array((), "d"))

    q = p

    def k(self):
        return self.pick(-3, -2, -1, 0, 1, 2, 3)

    def n(self):
        return self.pick(0, 1, 2, 3, 4, 7)

    j = n

    def flag(self):
        return self.pick(True, False)

    other = flag

    def axis(self):
        return self.pick(*range(-len(self.shape), len(self.shape)))

    def maybe_axis(self):
        return self.pick(None, self.axis(), self.axis())

    def axes(self):
        several = self.random.permutation(len(self.shape))[: self.pick(1, 2, 3)]
        return self.pick(None, self.axis(), tuple(several.tolist()))

    def order(self):
        return self.pick("C", "F")

    def mode(self):
        return self.pick("raise", "wrap", "clip")
