"""`scipy.sparse.linalg`: its direct solver. The compiler factorises a matrix only once."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import linalg

from ksc.python.dispatch import overload
from ksc.python.library.numerics import in_precision_of
from ksc.python.library.scipy_sparse import is_sparse
from ksc.python.operations.primitives import prelude, unsupported


def solved(a, b):
    if is_sparse(b) or not is_sparse(a):
        unsupported("ksc solves a sparse matrix for a dense right side", "Use `.toarray()`.")
    rows, b = a.tocsr(), np.asarray(b)
    if np.iscomplexobj(rows.data) or np.iscomplexobj(b):
        advice = "Write it as a real system of twice the size."
        unsupported("ksc has no sparse solver for complex numbers", advice)
    if b.ndim not in (1, 2):
        raise ValueError("the right side must be a vector or a matrix")
    if a.shape[0] != a.shape[1]:
        raise ValueError("the matrix must be square")
    matrix = rows.data.astype(float), rows.indices, rows.indptr, a.shape[1]
    return in_precision_of(
        prelude("$csr_solve", *matrix, b.astype(float), shape=b.shape), rows.data, b
    )


@overload(linalg.spsolve)
def spsolve(A, b):
    x = solved(A, b)
    return x[:, 0] if x.ndim == 2 and x.shape[1] == 1 else x


class Factors(NamedTuple):
    matrix: object

    def solve(self, rhs, trans="N"):
        if trans not in ("N", "T", "H"):
            raise ValueError("trans must be N, T, or H")
        return solved(self.matrix if trans == "N" else self.matrix.T, rhs)


@overload(linalg.splu)
def splu(A):
    return Factors(A.tocsr(copy=True))


@overload(linalg.factorized)
def factorized(A):
    return linalg.splu(A).solve
