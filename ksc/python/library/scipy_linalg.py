"""`scipy.linalg`. Its `overwrite_` flags only permit a write, and none is made."""

import numpy as np
import scipy.linalg
from numpy.linalg import LinAlgError

from ksc.python.dispatch import overload
from ksc.python.library import linalg
from ksc.python.library.arguments import inexact
from ksc.python.library.linalg import matrices, of_each, solving
from ksc.python.library.numerics import each, in_precision_of, several
from ksc.python.operations.primitives import known, prelude, unsupported
from ksc.python.transforms.rules import stop_gradient


def finite(a, check_finite):
    a = np.asarray(a)
    if check_finite and not np.isfinite(a).all():
        raise ValueError("array must not contain infs or NaNs")
    return a


def real_solving(function, a, b):
    """The matrix is real, so it solves for the two parts of a complex right side apart.

    The function takes one matrix, and a matrix or a vector.
    """
    if np.iscomplexobj(b):
        return real_solving(function, a, b.real) + 1j * real_solving(function, a, b.imag)
    if np.ndim(a) == 2 and np.ndim(b) == 1:
        return in_precision_of(function(matrices(a), np.asarray(b, float)), a, b)
    return in_precision_of(solving(function, matrices(a), np.asarray(b, float)), a, b)


def substituted(t, b, lower, transposed):
    square = prelude("$square", t, shape=t.shape)
    if b.ndim == 1:
        return prelude(
            "$substituted_vector", square, b, lower, transposed, dtype=float, shape=b.shape
        )
    return prelude("$substituted", square, b, lower, transposed, False, dtype=float, shape=b.shape)


def is_transposed(trans):
    if known(trans, "`trans`") not in (0, 1, 2, "N", "T", "C"):
        raise ValueError("`trans` must be 0, 1, 2, 'N', 'T' or 'C'")
    return trans not in (0, "N")


def with_unit_diagonal(t):
    return np.where(np.eye(t.shape[0], t.shape[1], dtype=bool), 1.0, t)


@overload(scipy.linalg.block_diag)
def block_diag(*arrs):
    blocks = tuple([np.atleast_2d(a) for a in arrs])
    if not blocks or max([block.ndim for block in blocks]) > 2:
        unsupported("ksc's block_diag takes one or more matrices", "Call it in a loop.")
    shape = sum([block.shape[0] for block in blocks]), sum([block.shape[1] for block in blocks])
    whole, row, column = np.zeros(shape, np.result_type(*blocks)), 0, 0
    for block in blocks:
        whole[row : row + block.shape[0], column : column + block.shape[1]] = block
        row, column = row + block.shape[0], column + block.shape[1]
    return whole


# Solving


@overload(scipy.linalg.solve_triangular)
def solve_triangular(
    a, b, trans=0, lower=False, unit_diagonal=False, overwrite_b=False, check_finite=True
):
    def solution(t, y):
        if known(unit_diagonal, "`unit_diagonal`"):
            t = with_unit_diagonal(t)
        if np.any(np.diagonal(t) == 0):
            raise LinAlgError("the matrix is singular")
        return substituted(t, y, bool(lower), is_transposed(trans))

    return real_solving(solution, finite(a, check_finite), finite(b, check_finite))


@overload(scipy.linalg.cho_solve)
def cho_solve(c_and_lower, b, overwrite_b=False, check_finite=True):
    c, lower = c_and_lower[0], bool(c_and_lower[1])

    def solution(t, y):
        return substituted(t, substituted(t, y, lower, not lower), lower, lower)

    return real_solving(solution, finite(c, check_finite), finite(b, check_finite))


@overload(scipy.linalg.solve)
def solve(
    a, b, lower=False, overwrite_a=False, overwrite_b=False, check_finite=True, assume_a=None
):
    a, b = finite(a, check_finite), finite(b, check_finite)
    if assume_a in (None, "gen", "general"):
        return linalg.solve(a, b)
    if assume_a in ("pos", "positive definite"):
        return cho_solve((cholesky(a, lower, False, False), lower), b, False, False)
    if assume_a in ("lower triangular", "upper triangular"):
        return solve_triangular(a, b, 0, assume_a == "lower triangular", False, False, False)
    if assume_a not in ("sym", "symmetric"):
        unsupported("ksc does not have this `assume_a`", "Leave it out.")
    is_read = np.tri(a.shape[-1], dtype=bool) == bool(lower)
    return linalg.solve(np.where(is_read, a, np.swapaxes(a, -1, -2)), b)


@overload(scipy.linalg.solve_banded)
def solve_banded(l_and_u, ab, b, overwrite_ab=False, overwrite_b=False, check_finite=True):
    below, above = l_and_u

    def solution(bands, y):
        if below < 0 or above < 0 or below + above + 1 != len(bands):
            raise ValueError("`ab` must have a row for each diagonal")
        return prelude("solve_banded", bands, int(above), y, shape=y.shape)

    return real_solving(solution, finite(ab, check_finite), finite(b, check_finite))


@overload(scipy.linalg.inv)
def inv(a, overwrite_a=False, check_finite=True):
    return linalg.inv(finite(a, check_finite))


@overload(scipy.linalg.det)
def det(a, overwrite_a=False, check_finite=True):
    return linalg.det(matrices(finite(a, check_finite)))


@overload(scipy.linalg.expm)
def expm(A):
    return of_each(lambda x: prelude("expm", x, shape=x.shape), A)


@overload(scipy.linalg.pinv)
def pinv(a, *, rtol=None, check_finite=True):
    return linalg.pinv(finite(a, check_finite), rtol=rtol)


@overload(scipy.linalg.norm)
def norm(a, ord=None, axis=None, keepdims=False, check_finite=True):
    """That of one vector is scaled, so that its squares stay in range."""
    a = inexact(finite(a, check_finite))
    if a.ndim != 1 or axis is not None or known(ord, "the order of a norm") not in (None, 2):
        return linalg.norm(a, ord, axis, keepdims)
    largest = stop_gradient(np.max(np.abs(a), initial=0))
    scale = largest if 0 < largest < np.inf else largest.dtype.type(1)
    return scale * linalg.norm(a / scale, ord, axis, keepdims)


# Factors


@overload(scipy.linalg.cholesky)
def cholesky(a, lower=False, overwrite_a=False, check_finite=True):
    return linalg.cholesky(finite(a, check_finite), upper=not known(lower, "`lower`"))


@overload(scipy.linalg.cho_factor)
def cho_factor(a, lower=False, overwrite_a=False, check_finite=True):
    """SciPy promises nothing of the other triangle."""
    return cholesky(a, lower, overwrite_a, check_finite), lower


def lu_of(x):
    """The rows in their new order, and the two factors."""
    (n, m), k = x.shape, min(x.shape)
    return prelude("$row_order", x, dtype=int, shape=n), *several("$lu", ((n, k), (k, m)), x)


@overload(scipy.linalg.lu)
def lu(a, permute_l=False, overwrite_a=False, check_finite=True):
    def factors(x):
        order, lower, upper = lu_of(x)
        p = (np.arange(len(x))[:, None] == order).astype(float)
        return (p @ lower, upper) if known(permute_l, "`permute_l`") else (p, lower, upper)

    return of_each(factors, finite(a, check_finite))


@overload(scipy.linalg.lu_factor)
def lu_factor(a, overwrite_a=False, check_finite=True):
    """LAPACK's pivots say with which row each was swapped in its turn."""

    def factors(x):
        order, lower, upper = lu_of(x)
        rows, places = np.arange(len(x)), np.arange(len(x))
        swaps, both = np.zeros(len(upper), np.int32), np.zeros(x.shape)
        for i in range(len(swaps)):
            other, displaced = places[order[i]], rows[i]
            swaps[i], rows[other], places[displaced] = other, displaced, other
        both[: len(upper)] = upper
        both[:, : len(upper)] += np.tril(lower, -1)
        return in_precision_of(both, np.asarray(a)), swaps

    return each(factors, matrices(finite(a, check_finite)), 2)


@overload(scipy.linalg.lu_solve)
def lu_solve(lu_and_piv, b, trans=0, overwrite_b=False, check_finite=True):
    factors, swaps = lu_and_piv
    if np.ndim(factors) != 2:
        unsupported("ksc's lu_solve takes the factors of one matrix", "Call it in a loop.")
    order = np.arange(len(factors))
    for i in range(len(swaps)):
        order[i], order[swaps[i]] = order[swaps[i]], order[i]

    def solution(f, y):
        lower = with_unit_diagonal(f)
        if len(y) != len(f):
            raise ValueError("the factors and the right side do not fit")
        if not is_transposed(trans):
            return substituted(f, substituted(lower, y[order], True, False), False, False)
        x = np.zeros_like(y)
        x[order] = substituted(lower, substituted(f, y, False, True), True, True)
        return x

    return real_solving(solution, np.asarray(factors), finite(b, check_finite))


@overload(scipy.linalg.qr)
def qr(a, overwrite_a=False, *, mode="full", check_finite=True):
    if mode not in ("full", "economic"):
        unsupported("ksc does not have this `mode` of qr", 'Use "full" or "economic".')
    q, r = linalg.qr(finite(a, check_finite), "complete" if mode == "full" else "reduced")
    return q, r


@overload(scipy.linalg.eigvalsh)
def eigvalsh(a, b=None, *, lower=True, overwrite_a=False, check_finite=True):
    return eigh(a, b, lower=lower, eigvals_only=True, check_finite=check_finite)


@overload(scipy.linalg.eigh)
def eigh(a, b=None, *, lower=True, eigvals_only=False, overwrite_a=False, check_finite=True):
    """If B = L Lᵀ, then A v = λ B v where Lᵀ v is an eigenvector of L⁻¹ A L⁻ᵀ."""
    a = finite(a, check_finite)
    a = a if known(lower, "`lower`") else np.swapaxes(a, -1, -2)
    if b is not None:
        factor = cholesky(b if lower else np.swapaxes(b, -1, -2), True, False, check_finite)
        a = np.tril(a) + np.swapaxes(np.tril(a, -1), -1, -2)
        half = solve_triangular(factor, a, lower=True, check_finite=False)
        a = solve_triangular(factor, np.swapaxes(half, -1, -2), lower=True, check_finite=False)
    if known(eigvals_only, "`eigvals_only`"):
        return linalg.eigvalsh(a)
    values, vectors = linalg.eigh(a)
    if b is None:
        return values, vectors
    return values, solve_triangular(factor, vectors, "T", True, check_finite=False)


@overload(scipy.linalg.svdvals)
def svdvals(a, overwrite_a=False, check_finite=True):
    return linalg.svdvals(finite(a, check_finite))


@overload(scipy.linalg.svd)
def svd(a, full_matrices=True, compute_uv=True, overwrite_a=False, check_finite=True):
    found = linalg.svd(finite(a, check_finite), full_matrices, compute_uv)
    return tuple(found) if compute_uv else found
