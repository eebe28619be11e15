// Banded systems: see banded.ks. LAPACK solves those that are wider than three diagonals.
#pragma once

#include "lapack.h"

namespace ks {

// Elimination with partial pivoting, in the m columns of x. A swap of two rows fills in a second
// diagonal above. Each row is divided by its pivot as it is done, so the way back has no division.
inline bool solve_tridiagonal(Scratch& scratch, const Float* bands, Float* x, Integer n, Integer m) {
    const Float *const above = bands + 1, *const diagonal = bands + n, *const below = bands + 2 * n;
    Float *const near = scratch.alloc(n), *const far = scratch.alloc(n);
    Float pivot = diagonal[0], beside = n > 1 ? above[0] : 0;
    for (Integer i = 0; i + 1 < n; ++i) {
        const Float under = below[i], next = diagonal[i + 1], last = i + 2 < n ? above[i + 1] : 0;
        Float *const upper = x + i * m, *const lower = upper + m;
        if (abs(under) > abs(pivot)) {
            near[i] = next / under, far[i] = last / under;
            for (Integer j = 0; j < m; ++j) {
                const Float done = lower[j] / under;
                lower[j] = upper[j] - pivot * done, upper[j] = done;
            }
            const Float old = pivot;
            pivot = beside - old * near[i], beside = -old * far[i];
        } else {
            if (pivot == 0) return false;
            const Float factor = under / pivot;
            near[i] = beside / pivot, far[i] = 0;
            for (Integer j = 0; j < m; ++j) lower[j] -= factor * upper[j], upper[j] /= pivot;
            pivot = next - factor * beside, beside = last;
        }
    }
    if (pivot == 0) return false;
    for (Integer j = 0; j < m; ++j) {
        Float next = x[(n - 1) * m + j] /= pivot, after = 0;
        for (Integer i = n - 1; i--;) {
            x[i * m + j] = x[i * m + j] - far[i] * after - near[i] * next;
            after = next, next = x[i * m + j];
        }
    }
    return true;
}

[[gnu::noinline]] inline Matrix band_solved(Context& ctx, const Matrix& bands, Integer above,
                                            const Matrix& b, bool strong, Site site) {
    const Integer n = lapack::size(b.dim[0], site), m = lapack::size(b.dim[1], site);
    const Integer count = bands.dim[0], below = count - 1 - above;
    check_index(above, count, site), check_same_size(bands.dim[1], n, site);
    const Matrix result = new_array(ctx, site, n, m);
    if (n == 0 || m == 0) return result;
    Scratch scratch{ctx, site};
    int singular;
    ctx.spend(n * count * (count + m));
    if (above == 1 && below == 1) {
        singular = !solve_tridiagonal(scratch, data(bands), copied(data(result), data(b), n * m), n, m);
    } else {
        const Integer stride = lapack::size(count + below, site);  // pivoting fills in more bands
        Float* const columns = cleared(scratch.alloc(stride * n), stride * n);
        Float* const x = transposed(scratch.alloc(n * m), n, data(b), m, n, m);
        transposed(columns + below, stride, data(bands), n, count, n);
        lapack::gbsv(n, below, above, m, columns, stride, scratch.alloc<int>(n), x, n, singular);
        transposed(data(result), m, x, n, m, n);
    }
    if (singular) fail(site, "the matrix is singular");
    for (Integer j = 0; strong && j < m; ++j) {  // a column of zeros stays so, whatever the matrix
        Integer i = 0;
        while (i < n && data(b)[i * m + j] == 0) ++i;
        if (i == n)
            while (i--) data(result)[i * m + j] = 0;
    }
    return result;
}

}  // namespace ks
