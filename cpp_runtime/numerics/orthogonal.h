// QR, symmetric eigenproblems and singular values, by LAPACK: see orthogonal.ks.
#pragma once

#include "lapack.h"

namespace ks {

// Fills a result with NaN if its operand is not finite, on which LAPACK might never end.
inline bool is_spoiled(const Matrix& result, const Float* operand, Integer count) {
    if (all_finite(operand, count)) return false;
    for (Integer i = 0; i < result.dim[0] * result.dim[1]; ++i) data(result)[i] = __builtin_nanf("");
    return true;
}

inline Matrix new_zeros(Context& ctx, Site site, Integer n, Integer m) {
    const Matrix result = new_array(ctx, site, n, m);
    cleared(data(result), n * m);
    return result;
}

// Each row is a row of R and then a column of Q.
[[gnu::noinline]] inline Matrix householder(Context& ctx, const Matrix& a, bool full, Site site) {
    const Integer n = lapack::size(a.dim[0], site), m = lapack::size(a.dim[1], site);
    const Integer k = min(n, m), rows = full ? n : k, stride = lapack::size(m + n, site);
    const Matrix result = new_zeros(ctx, site, rows, stride);
    if (rows == 0) return result;
    Scratch scratch{ctx, site};
    Float *const columns = transposed(scratch.alloc(n * m), n, data(a), m, n, m);
    Float *const weights = scratch.alloc(k), *const r = data(result), *const q = r + m;
    int info;
    ctx.spend(n * stride * rows);
    lapack::with_workspace(scratch, max(n, m), [&](Float* work, int size) {
        lapack::geqrf(n, m, columns, n, weights, work, size, info);
    });
    for (Integer i = 0; i < k; ++i) {
        for (Integer j = i; j < m; ++j) r[i * stride + j] = columns[j * n + i];
        copied(q + i * stride, columns + i * n, n);
    }
    lapack::with_workspace(scratch, max(n, m), [&](Float* work, int size) {
        lapack::orgqr(n, rows, k, q, stride, weights, work, size, info);
    });
    return result;
}

// The first row has the eigenvalues, and each other an eigenvector.
[[gnu::noinline]] inline Matrix diagonalised(Context& ctx, const Matrix& a, bool vectors,
                                             Site site) {
    const Integer n = a.dim[0];
    check_same_size(n, a.dim[1], site);
    const Matrix result = new_array(ctx, site, 1 + vectors * n, n);
    Scratch scratch{ctx, site};
    Float* const columns = vectors ? data(result) + n : scratch.alloc(n * n);
    transposed(columns, n, data(a), n, n, n);
    for (Integer j = 0; j < n; ++j) cleared(columns + j * n, j);
    if (n == 0 || is_spoiled(result, columns, n * n)) return result;
    lapack::size(2.0 * vectors * n * (n + 4), site);
    int count = 3 + 5 * n, *const indices = scratch.alloc<int>(count), info;
    ctx.spend(n * n * n);
    lapack::with_workspace(scratch, n, [&](Float* work, int size) {
        lapack::syevd(vectors ? "V" : "N", "L", n, columns, n, data(result), work, size, indices,
                      count, info, 1, 1);
    });
    if (info) fail(site, "the eigenvalues did not converge");
    return result;
}

// Each row is a singular value, then a column of U and then one of V, or zeros where there is none.
[[gnu::noinline]] inline Matrix singular(Context& ctx, const Matrix& a, bool vectors, bool full,
                                         Site site) {
    const Integer n = lapack::size(a.dim[0], site), m = lapack::size(a.dim[1], site), k = min(n, m);
    const Integer rows = vectors && full ? max(n, m) : k, right = vectors * (full ? m : k);
    const Integer stride = lapack::size(1 + vectors * (n + m), site);
    const Matrix result = new_zeros(ctx, site, rows, stride);
    Float* const out = data(result);
    for (Integer i = 0; k == 0 && i < rows; ++i) out[i * stride + 1 + i] = 1;
    if (k == 0 || is_spoiled(result, data(a), n * m)) return result;
    lapack::size(4.0 * vectors * k * (k + 2) + max(n, m), site);
    Scratch scratch{ctx, site};
    Float* const columns = transposed(scratch.alloc(n * m), n, data(a), m, n, m);
    Float *const values = scratch.alloc(k), *const vt = scratch.alloc(right * m);
    int *const indices = scratch.alloc<int>(8 * k), info;
    ctx.spend(n * m * rows);
    lapack::with_workspace(scratch, max(n, m), [&](Float* work, int size) {
        lapack::gesdd(!vectors ? "N" : full ? "A" : "S", n, m, columns, n, values, out + 1, stride,
                      vt, max(right, Integer(1)), work, size, indices, info, 1);
    });
    if (info) fail(site, "the singular values did not converge");
    for (Integer i = 0; i < k; ++i) out[i * stride] = values[i];
    if (vectors) transposed(out + 1 + n, stride, vt, right, m, right);
    return result;
}

}  // namespace ks
