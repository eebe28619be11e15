"""`numpy.linalg`. Most of it takes a stack of matrices, in an array's last two axes."""

import numpy as np
from numpy.linalg import LinAlgError

from ksc.python.dispatch import intrinsic, overload
from ksc.python.library.arguments import ABSENT, axis_of, inexact, numpy_has
from ksc.python.library.numerics import each, in_precision_of, several
from ksc.python.operations.primitives import build, known, prelude, unsupported
from ksc.python.transforms.rules import stop_gradient


@intrinsic()
def as_result_of(name, members):
    """The named tuple that a function gives. NumPy does not export their classes."""
    return type(getattr(np.linalg, name)(np.eye(1)))(*members)


def matrices(a):
    if np.ndim(a) < 2:
        raise LinAlgError("an array of matrices must have at least two axes")
    if np.iscomplexobj(a):
        unsupported(
            "ksc factorises only real matrices",
            "Work with the real matrix [[a.real, -a.imag], [a.imag, a.real]].",
        )
    return np.asarray(a, float)


def of_each(function, a):
    return in_precision_of(each(function, matrices(a), 2), np.asarray(a))


def solving(function, a, b):
    """Applies a function of two matrices. The right side may be a vector, and stacks broadcast."""
    if b.ndim == 0:
        raise ValueError("the right side must have at least one axis")
    if b.ndim == 1:
        return solving(function, a, b[:, None])[..., 0]
    if a.ndim == 2:
        return each(lambda x: function(a, x), b, 2)
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = np.broadcast_to(a, stack + a.shape[-2:]), np.broadcast_to(b, stack + b.shape[-2:])
    return build(stack, lambda *i: function(a[i], b[i]))


# Square systems


def solution(a, b):
    if not (np.iscomplexobj(a) or np.iscomplexobj(b)):
        return prelude("solve", np.asarray(a, float), np.asarray(b, float), shape=b.shape)
    # (A + iB) (x + iy)  =  (A x − B y) + i (B x + A y)
    n = len(b)
    a, b = np.asarray(a, complex), np.asarray(b, complex)
    whole = np.vstack([np.hstack([a.real, -a.imag]), np.hstack([a.imag, a.real])])
    x = prelude("solve", whole, np.vstack([b.real, b.imag]), shape=(2 * n, b.shape[1]))
    return x[:n] + 1j * x[n:]


@overload(np.linalg.solve)
def solve(a, b):
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim < 2:
        raise LinAlgError("an array of matrices must have at least two axes")
    return in_precision_of(solving(solution, a, b), a, b)


@overload(np.linalg.inv)
def inv(a):
    a = np.asarray(a)
    return solve(a, np.eye(a.shape[-1] if a.ndim else 0, dtype=a.dtype))


@overload(np.linalg.det)
def det(a):
    return of_each(lambda x: prelude("det", x), a)


@overload(np.linalg.slogdet)
def slogdet(a):
    return as_result_of("slogdet", of_each(lambda x: several("slogdet", ((), ()), x), a))


@overload(np.linalg.matrix_power)
def matrix_power(a, n):
    square = np.asarray(a) if known(n, "the exponent") >= 0 else inv(a)
    if square.ndim < 2 or square.shape[-1] != square.shape[-2]:
        raise LinAlgError("the matrix is not square")
    if n == 0:
        return np.zeros_like(square) + np.eye(square.shape[-1], dtype=square.dtype)
    if abs(n) == 1:
        return square
    even = matrix_power(square @ square, abs(n) // 2)
    return even @ square if n % 2 else even


@overload(np.linalg.multi_dot)
def multi_dot(arrays):
    product = arrays[0]
    for factor in tuple(arrays)[1:]:
        product = np.dot(product, factor)
    return product


# Factors


@overload(np.linalg.cholesky)
def cholesky(a, /, *, upper=False):
    def factor(x):
        return prelude("$definite_cholesky", x, shape=x.shape)

    if known(upper, "`upper`"):
        return of_each(lambda x: factor(x.T).T, a)
    return of_each(factor, a)


@overload(np.linalg.qr)
def qr(a, mode="reduced"):
    def factors(x):
        n, m = x.shape
        q, r = several("qr", ((n, min(n, m)), (min(n, m), m)), x)
        if mode != "complete":
            return q, r
        return prelude("$square_q", x, shape=(n, n)), np.vstack([r, np.zeros((n - len(r), m))])

    if mode not in ("reduced", "complete", "r"):
        unsupported("ksc does not have this `mode` of qr", 'Use "reduced", "complete" or "r".')
    return (
        of_each(lambda x: factors(x)[1], a)
        if mode == "r"
        else as_result_of("qr", of_each(factors, a))
    )


def triangle(x, UPLO):
    if UPLO not in ("L", "U", "l", "u"):
        raise ValueError("UPLO must be 'L' or 'U'")
    return x if UPLO in "Ll" else x.T


@overload(np.linalg.eigh)
def eigh(a, UPLO="L"):
    return as_result_of(
        "eigh", of_each(lambda x: several("eigh", (len(x), x.shape), triangle(x, UPLO)), a)
    )


@overload(np.linalg.eigvalsh)
def eigvalsh(a, UPLO="L"):
    return of_each(lambda x: prelude("eigvalsh", triangle(x, UPLO), shape=len(x)), a)


def without_nan(values):
    if np.isnan(values).any():
        raise LinAlgError("the singular values did not converge")
    return values


@overload(*numpy_has("svdvals", owner=np.linalg))
def svdvals(x, /):
    return without_nan(of_each(lambda a: prelude("svdvals", a, shape=min(a.shape)), x))


@overload(np.linalg.svd)
def svd(a, full_matrices=True, compute_uv=True):
    def factors(x):
        (n, m), k = x.shape, min(x.shape)
        if known(full_matrices, "`full_matrices`"):
            return several("$square_svd", ((n, n), k, (m, m)), x)
        return several("svd", ((n, k), k, (k, m)), x)

    if not known(compute_uv, "`compute_uv`"):
        return svdvals(a)
    u, s, vt = of_each(factors, a)
    return as_result_of("svd", (u, without_nan(s), vt))


# Least squares


def usual_cutoff(a):
    return max(a.shape[-2:]) * float(np.finfo(inexact(a).dtype).eps)


def pseudo_inverse(x, cutoff):
    return prelude("$pinv", without_nan(x), float(cutoff), shape=x.shape[::-1])


@overload(np.linalg.pinv)
def pinv(a, rcond=None, *, rtol=ABSENT):
    if rcond is None:
        rcond = 1e-15 if rtol is ABSENT else usual_cutoff(np.asarray(a)) if rtol is None else rtol
    return of_each(lambda x: pseudo_inverse(x, rcond), a)


def least_squares(x, y, cutoff):
    if np.iscomplexobj(y):
        return least_squares(x, y.real, cutoff) + 1j * least_squares(x, y.imag, cutoff)
    shape = x.shape[1], y.shape[1]
    return prelude("$least_squares", x, np.asarray(y, float), float(cutoff), shape=shape)


def fitted(a, b, cutoff):
    """The solution, its sum of squared residuals, the rank and the singular values."""
    x, y = matrices(a), np.asarray(b)
    if x.ndim != 2 or y.ndim not in (1, 2) or len(x) != len(y):
        raise LinAlgError("the matrix and the right side do not fit")
    solved = solving(lambda x, y: least_squares(x, y, cutoff), without_nan(x), y)
    s = prelude("svdvals", x, shape=min(x.shape))
    rank = np.sum(stop_gradient(s) > cutoff * np.max(stop_gradient(s), initial=0.0))
    squares = np.sum(np.abs(y - x @ solved) ** 2, 0)
    solved, squares, s = in_precision_of((solved, squares, s), np.asarray(a), y)
    return solved, squares, rank, s


@overload(np.linalg.lstsq)
def lstsq(a, b, rcond=None):
    eps = 2.0**-52
    cutoff = eps * max(np.shape(a)) if rcond is None else rcond if 0 < rcond < 1 else eps / 2
    x, squares, rank, s = fitted(a, b, cutoff)
    squares = np.reshape(squares, -1)
    has_residuals = rank == len(x) and len(b) > len(x)
    return x, squares[: len(squares) if has_residuals else 0], np.int32(rank), s


@overload(np.polyfit)
def polyfit(x, y, deg, *, w=None):
    powers, y = np.vander(np.asarray(x, float), deg + 1), np.asarray(y, float)
    if w is not None:
        powers, y = powers * np.asarray(w)[:, None], (y.T * np.asarray(w)).T
    lengths = np.sqrt(np.sum(powers * powers, 0))
    return (fitted(powers / lengths, y, len(y) * 2.0**-52)[0].T / lengths).T


@overload(np.linalg.matrix_rank)
def matrix_rank(A, tol=None):
    if np.ndim(A) < 2:
        return int(np.any(np.asarray(A) != 0))
    s = svdvals(stop_gradient(np.asarray(A)))
    if tol is None:
        return np.sum(s > np.max(s, -1, keepdims=True) * usual_cutoff(np.asarray(A)), -1)
    return np.sum(s > np.asarray(tol)[..., None], -1)


# Norms


def squared(x):
    return x.real * x.real + x.imag * x.imag if np.iscomplexobj(x) else x * x


def norm_of_vectors(x, order, axis, keepdims):
    if order is None or known(order, "the order of a norm") == 2:
        return np.sqrt(np.sum(squared(x), axis, keepdims=keepdims))
    if isinstance(order, str):
        raise ValueError("this is no norm of vectors")
    if order == np.inf:
        return np.max(np.abs(x), axis, keepdims=keepdims, initial=0)
    if order == -np.inf:
        return np.min(np.abs(x), axis, keepdims=keepdims)
    if order == 0:
        return np.sum(x != 0, axis, x.real.dtype, keepdims=keepdims)
    return np.sum(np.abs(x) ** order, axis, keepdims=keepdims) ** (1 / order)


def norm_of_matrices(x, order):
    if order is None or known(order, "the order of a norm") in ("fro", "f"):
        return np.sqrt(np.sum(squared(x), (-2, -1)))
    if order == "nuc":
        return np.sum(svdvals(x), -1)
    if order not in (1, -1, 2, -2, np.inf, -np.inf):
        raise ValueError("this is no norm of matrices")
    sizes = svdvals(x) if abs(order) == 2 else np.sum(np.abs(x), -2 if abs(order) == 1 else -1)
    return np.max(sizes, -1, initial=0) if order > 0 else np.min(sizes, -1)


@overload(np.linalg.norm)
def norm(x, ord=None, axis=None, keepdims=False):
    x = inexact(x)
    if axis is None and ord is None:
        return norm_of_vectors(x, None, None, keepdims)
    axes = tuple(range(x.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    if len(axes) == 1:
        return norm_of_vectors(x, ord, axes, keepdims)
    if len(axes) != 2:
        raise ValueError("a norm is over one axis or two")
    found = norm_of_matrices(np.moveaxis(x, axes, (-2, -1)), ord)
    axes = axis_of(axes[0], x.ndim), axis_of(axes[1], x.ndim)
    return np.expand_dims(found, axes) if known(keepdims, "`keepdims`") else found


@overload(*numpy_has("vector_norm", owner=np.linalg))
def vector_norm(x, /, *, axis=None, keepdims=False, ord=2):
    return norm_of_vectors(inexact(x), ord, axis, keepdims)


@overload(*numpy_has("matrix_norm", owner=np.linalg))
def matrix_norm(x, /, *, keepdims=False, ord="fro"):
    return norm(x, ord, (-2, -1), keepdims)


@overload(np.linalg.cond)
def cond(x, p=None):
    def by_inverse(a):
        if slogdet(a)[0] == 0:
            return np.float64(np.inf)
        return norm_of_matrices(a, p) * norm_of_matrices(inv(a), p)

    if known(p, "the order of a norm") not in (None, 2, -2):
        return of_each(by_inverse, x)
    s = svdvals(x)
    above, below = (s[..., -1], s[..., 0]) if p == -2 else (s[..., 0], s[..., -1])
    return np.where(below == 0, np.inf, above / below)[()]
