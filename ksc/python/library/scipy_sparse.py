"""`scipy.sparse`: matrices in compressed rows, in compressed columns, and as lists of entries.

Each of SciPy's classes has a stand-in here, with the same fields. Any other format is held as a
list of entries. A pattern never depends on a value: SciPy drops an entry that comes out as zero,
but here it stays, since its derivative need not be zero.
"""

from functools import cache
from inspect import signature
from operator import attrgetter

import numpy as np
from scipy import sparse

from ksc.python.dispatch import intrinsic, overload
from ksc.python.library.arguments import check_shapes
from ksc.python.operations.primitives import build, known, prelude, unsupported
from ksc.python.values.objects import Mutable, StandIn

FORMATS = ("csr", "csc", "coo", "dia", "bsr", "lil", "dok")


class Sparse(StandIn):
    ndim = 2
    fields = "_values", "_row", "_col", "_shape"

    @staticmethod
    def taken_apart(matrix):
        entries = matrix.tocoo()
        return entries.data, entries.row, entries.col, matrix.shape

    @classmethod
    def restored(cls, fields):
        values, rows, columns, shape = fields.values()
        return cls.original(sparse.coo_array((values, (rows.copy(), columns.copy())), shape))

    def entries(self):
        return self._values, self._row, self._col

    def with_values(self, values):
        _, rows, columns = self.entries()
        return made(self.format, self.is_matrix, values, rows.copy(), columns.copy(), self.shape)

    @property
    def values(self):
        return self._values

    @property
    def shape(self):
        return self._shape

    @property
    def dtype(self):
        return self.values.dtype

    @property
    def nnz(self):
        return len(self.values)

    # Formats

    def asformat(self, format, copy=False):
        if format is None or format == self.format:
            return self.copy() if copy else self
        shares = not copy and self.format in FORMATS[:3]
        entries = (self if shares else self.copy()).entries()
        return of_entries(known(format, "`format`"), self.is_matrix, *entries, self.shape)

    def tocsr(self, copy=False):
        return self.asformat("csr", copy)

    def tocsc(self, copy=False):
        return self.asformat("csc", copy)

    def tocoo(self, copy=None):
        return self.asformat("coo", self.copies_to_coo if copy is None else copy)

    def compressed_rows(self):
        """The tuple that `.ks` takes."""
        rows = self.tocsr()
        return rows.data, rows.indices, rows.indptr, self.shape[1]

    def copy(self):
        return self.with_values(self.values.copy())

    def astype(self, dtype):
        return self.with_values(self.values.astype(dtype))

    def toarray(self):
        values, rows, columns = self.entries()
        dense = np.zeros(self.shape, self.dtype)
        np.add.at(dense, (rows, columns), values)
        return dense

    def todense(self):
        if self.is_matrix:
            unsupported("this would be an np.matrix", "Use `.toarray()`.")
        return self.toarray()

    def transpose(self):
        values, rows, columns = self.entries()
        return made(self.format, self.is_matrix, values, columns, rows, self.shape[::-1])

    @property
    def T(self):
        return self.transpose()

    # Parts

    def diagonal(self, k=0):
        values, rows, columns = self.entries()
        length = max(0, min(self.shape[0] + min(k, 0), self.shape[1] - max(k, 0)))
        places = np.where(columns - rows == k, np.minimum(rows, columns), length)
        return added_at(places, values, length + 1)[:length]

    def sum(self, axis=None):
        if axis is None:
            return self.values.sum()
        if self.is_matrix:
            unsupported("this sum would be an np.matrix", "Use a sparse array, such as csr_array.")
        kept = (1, 0)[axis]
        values = self.values.astype(self.values.sum().dtype)
        return added_at(self.entries()[1 + kept], values, self.shape[kept])

    def __getitem__(self, key):
        """Slices, and arrays of indices that pick whole rows or columns."""
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        is_slice = isinstance(rows, slice) or isinstance(columns, slice)
        if not is_slice and np.ndim(rows) == np.ndim(columns) == 2:  # from np.ix_
            check_shapes((rows.shape[1], columns.shape[0]), (1, 1), "the indices")
            rows, columns, is_slice = rows[:, 0], columns[0], True
        rows, columns = np.arange(self.shape[0])[rows], np.arange(self.shape[1])[columns]
        if not (is_slice and np.ndim(rows) == np.ndim(columns) == 1):
            advice = "Use slices, or an array of indices for each axis in turn."
            unsupported("ksc cannot take single entries or rows of a sparse matrix", advice)
        left = selection(rows, self.shape[0], self.dtype)
        right = selection(columns, self.shape[1], self.dtype).T
        return self.like_sum(*paired(of_product(left, self), right))

    # Arithmetic

    def like_sum(self, values, rows, columns, shape):
        format = "csc" if self.format == "csc" else "csr"
        return of_entries(format, self.is_matrix, values, rows, columns, shape)

    def times_dense(self, x):
        values, rows, columns = self.entries()
        return added_at(rows, values[(...,) + (None,) * (x.ndim - 1)] * x[columns], self.shape[0])

    def __matmul__(self, other):
        if is_sparse(other):
            return self.like_sum(*paired(self, other))
        x = np.asarray(other)
        if x.ndim not in (1, 2):
            raise ValueError("a sparse matrix multiplies a vector or a matrix")
        check_shapes(self.shape[1:], x.shape[:1], "the operands of a product")
        return self.times_dense(x)

    def __rmatmul__(self, other):
        return (self.T @ np.asarray(other).T).T

    def dot(self, other):
        return self * other if is_scalar(other) else self @ other

    def multiply(self, other):
        if is_scalar(other):
            return self.with_values(self.values * other)
        unsupported(
            "ksc multiplies the entries of a sparse matrix only by a number", "Use `.data`."
        )

    def __mul__(self, other):
        return self.dot(other) if self.is_matrix else self.multiply(other)

    def __rmul__(self, other):
        return other @ self if self.is_matrix and not is_scalar(other) else self.multiply(other)

    def __truediv__(self, other):
        return self.multiply(1 / other)

    def __neg__(self):
        return self.with_values(-self.values)

    def __imul__(self, other):
        if not is_scalar(other):
            return self * other
        if self.format not in ("csr", "csc", "coo"):
            unsupported("ksc cannot change a sparse matrix of this format", "Use `.tocsr()`.")
        self.values[:] *= other
        return self

    def __itruediv__(self, other):
        return self.__imul__(1 / other)

    def __add__(self, other):
        if not is_sparse(other):
            if is_scalar(other) or self.is_matrix:
                unsupported("ksc adds a sparse matrix only to another", "Use `.toarray()`.")
            return self.toarray() + other
        check_shapes(self.shape, other.shape, "the terms")
        ours, theirs = self.entries(), other.entries()
        values, rows, columns = [np.concatenate((ours[k], theirs[k])) for k in (0, 1, 2)]
        return self.like_sum(values, rows, columns, self.shape)

    def __radd__(self, other):
        return self + other

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other


class Coordinates(Sparse):
    fields = "data", "row", "col", "_shape"
    taken_apart = attrgetter(*fields)

    def entries(self):
        return self.data, self.row, self.col

    @property
    def values(self):
        return self.data


class Compressed(Sparse):
    fields = "data", "indices", "indptr", "_shape"
    taken_apart = attrgetter(*fields)

    @classmethod
    def restored(cls, fields):
        values, indices, starts, shape = fields.values()
        return cls.original((values, indices.copy(), starts.copy()), shape)

    def entries(self):
        major = prelude("$row_of_each", self.indptr, dtype=np.intp, shape=self.data.shape)
        minor = self.indices.astype(np.intp)
        return (self.data, major, minor) if self.format == "csr" else (self.data, minor, major)

    def with_values(self, values):
        pattern = self.indices.copy(), self.indptr.copy()
        return made(self.format, self.is_matrix, values, *pattern, self.shape)

    @property
    def values(self):
        return self.data

    def transpose(self):
        format = "csc" if self.format == "csr" else "csr"
        return made(format, self.is_matrix, self.data, self.indices, self.indptr, self.shape[::-1])

    def times_dense(self, x):
        values, indices, starts = self.data, self.indices, self.indptr
        dtype = np.result_type(values, x)

        def row(i):
            total = np.zeros(x.shape[1], dtype) if x.ndim == 2 else dtype.type(0)
            for k in range(starts[i], starts[i + 1]):
                total = total + values[k] * x[indices[k]]
            return total

        if self.format == "csr":
            return build(self.shape[:1], row)
        result = np.zeros((self.shape[0], *x.shape[1:]), dtype)
        for j in range(self.shape[1]):
            for k in range(starts[j], starts[j + 1]):
                result[indices[k]] += values[k] * x[j]
        return result


@cache
def stand_in(format, is_matrix):
    name = f"{format}_{'matrix' if is_matrix else 'array'}"
    base = {"csr": Compressed, "csc": Compressed, "coo": Coordinates}.get(format, Sparse)
    members = {"format": format, "is_matrix": is_matrix, "original": getattr(sparse, name)}
    members["copies_to_coo"] = signature(members["original"].tocoo).parameters["copy"].default
    return type(name, (base,), {**members, "__module__": __name__})


@intrinsic()
def made(format, is_matrix, values, first, second, shape):
    kind = stand_in(format, is_matrix)
    return Mutable(kind, dict(zip(kind.fields, (values, first, second, shape), strict=True)))


@intrinsic(sparse.issparse, takes_none=True)
def is_sparse(x):
    return isinstance(x, Mutable) and issubclass(x.kind, Sparse)


def is_scalar(x):
    return not is_sparse(x) and np.ndim(x) == 0


def added_at(places, values, count):
    totals = np.zeros((count, *values.shape[1:]), values.dtype)
    np.add.at(totals, places, values)
    return totals


def of_entries(format, is_matrix, values, rows, columns, shape):
    if format not in FORMATS:
        raise ValueError("there is no such format of sparse matrix")
    if format not in ("csr", "csc"):
        return made(format, is_matrix, values, rows, columns, shape)
    major, minor, (m, n) = (
        (rows, columns, shape) if format == "csr" else (columns, rows, shape[::-1])
    )
    places = prelude("$places_of_entries", m, n, major, minor, dtype=np.intp, shape=values.shape)
    count = places.max(initial=-1) + 1
    indices = prelude("$put_at", places, minor, count, dtype=np.intp, shape=count)
    lines = prelude("$put_at", places, major, count, dtype=np.intp, shape=count)
    starts = prelude("$bucket_starts", m, lines, dtype=np.intp, shape=m + 1)
    return made(format, is_matrix, added_at(places, values, count), indices, starts, shape)


def paired(a, b):
    """The terms of a product, as entries and a shape."""
    check_shapes(a.shape[1:], b.shape[:1], "the operands of a product")
    (values, rows, inner), right = a.entries(), b.tocsr()
    lengths = np.diff(right.indptr)[inner]
    found = prelude("$places", lengths, dtype=np.intp, shape=(lengths.sum(), 2))
    ours = found[:, 0]
    theirs = right.indptr[inner[ours]] + found[:, 1]
    columns = right.indices[theirs].astype(np.intp)
    return values[ours] * right.data[theirs], rows[ours], columns, (a.shape[0], b.shape[1])


def of_product(a, b):
    return made("coo", False, *paired(a, b))


def selection(chosen, count, dtype):
    n = len(chosen)
    return made("coo", False, np.ones(n, dtype), np.arange(n), chosen, (n, count))


def constructor(format, is_matrix):
    def construct(arg1, shape=None, dtype=None, copy=False):
        if is_sparse(arg1):
            given = arg1
        elif isinstance(arg1, tuple) and len(arg1) == 3 and format != "coo":
            values, indices, starts = [np.array(x) if copy else np.asarray(x) for x in arg1]
            extents = len(starts) - 1, indices.max(initial=-1) + 1
            extents = extents if format == "csr" else extents[::-1]
            size = extents if shape is None else (shape[0], shape[1])
            major = size[0 if format == "csr" else 1]
            check_shapes((len(values), len(starts)), (len(indices), major + 1), "the arrays")
            given = made(format, is_matrix, values, indices, starts, size)
        elif isinstance(arg1, tuple) and len(arg1) == 2 and isinstance(arg1[1], (tuple, list)):
            given = from_coordinates(np.asarray(arg1[0]), arg1[1][0], arg1[1][1], shape)
        else:
            advice = "Give its entries, or make it outside and pass it in."
            unsupported("ksc cannot make a sparse matrix in this way", advice)
        if shape is not None:
            check_shapes(given.shape, (shape[0], shape[1]), "the matrix and `shape`")
        found = given.asformat(format, copy)
        values = found.data if dtype is None else np.asarray(found.data, dtype)
        pattern = (found.row, found.col) if format == "coo" else (found.indices, found.indptr)
        return made(format, is_matrix, values, *pattern, found.shape)

    return construct


def from_coordinates(values, rows, columns, shape):
    rows, columns = np.asarray(rows, np.intp), np.asarray(columns, np.intp)
    check_shapes(values.shape * 2, rows.shape + columns.shape, "the values and their places")
    extents = rows.max(initial=-1) + 1, columns.max(initial=-1) + 1
    m, n = extents if shape is None else shape
    if extents[0] > m or extents[1] > n or min(rows.min(initial=0), columns.min(initial=0)) < 0:
        raise ValueError("an entry lies outside the sparse matrix")
    return made("coo", False, values, rows, columns, (m, n))


def banded(is_matrix, diagonals, offsets, shape, format, dtype):
    if np.ndim(offsets) == 0:
        is_one = isinstance(diagonals, np.ndarray) and diagonals.ndim == 1
        is_flat = is_one or np.ndim(diagonals[0]) == 0
        diagonals, offsets = (diagonals if is_flat else diagonals[0],), (offsets,)
    steps = known(offsets, "`offsets`")
    if len(diagonals) != len(steps):
        raise ValueError("there must be an offset for each diagonal")
    side = np.size(diagonals[0]) + abs(steps[0])
    m, n = (side, side) if shape is None else shape
    values, rows, columns = [], [], []
    for k in range(len(steps)):
        step, given = steps[k], np.atleast_1d(diagonals[k])
        length = min(m + step, n - step, m, n)
        if length < 0 or (len(given) != 1 and len(given) < length):
            raise ValueError("a diagonal does not fit the sparse matrix")
        values.append(given[np.minimum(np.arange(length), len(given) - 1)])
        rows.append(np.arange(length) + max(0, -step))
        columns.append(np.arange(length) + max(0, step))
    data = np.concatenate(values)
    data = data.astype(dtype or (data.dtype if data.dtype.kind in "fc" else float))
    places = np.concatenate(rows), np.concatenate(columns)
    return of_entries(format or "dia", is_matrix, data, *places, (m, n))


def unit(is_matrix):
    def eye(m, n=None, k=0, dtype=float, format=None):
        return banded(is_matrix, (1,), (k,), (m, m if n is None else n), format, dtype)

    return eye


def diagonal(is_matrix):
    def diags(diagonals, offsets=0, shape=None, format=None, dtype=None):
        return banded(is_matrix, diagonals, offsets, shape, format, dtype)

    return diags


@overload(sparse.kron)
def kron(A, B, format=None):
    if not (is_sparse(A) and is_sparse(B)):
        unsupported("ksc takes the Kronecker product only of sparse matrices", "Make both sparse.")
    (a, a_rows, a_columns), (b, b_rows, b_columns), (m, n) = A.entries(), B.entries(), B.shape
    rows = np.add.outer(a_rows.astype(np.intp) * m, b_rows).ravel()
    columns = np.add.outer(a_columns.astype(np.intp) * n, b_columns).ravel()
    is_matrix, shape = A.is_matrix and B.is_matrix, (A.shape[0] * m, A.shape[1] * n)
    return of_entries(format or "coo", is_matrix, np.outer(a, b).ravel(), rows, columns, shape)


def unmade(*args, **named):
    advice = "Gather its entries in arrays, and give those to `csr_array`."
    unsupported("ksc cannot make a sparse matrix of this format", advice)


@overload(sparse.identity)
def identity(n, dtype="d", format=None):
    return banded(True, (1,), (0,), (n, n), format, dtype)


for _is_matrix, _suffix in ((True, ""), (False, "_array")):
    for _format in FORMATS:
        _kind = stand_in(_format, _is_matrix)
        StandIn.of[_kind.original] = _kind
        if _format in FORMATS[:3]:
            overload(_kind.original)(constructor(_format, _is_matrix))
        else:
            overload(_kind.original.__init__)(unmade)
    for _name, _make in (("eye", unit), ("diags", diagonal)):
        if hasattr(sparse, _name + _suffix):
            overload(getattr(sparse, _name + _suffix))(_make(_is_matrix))
