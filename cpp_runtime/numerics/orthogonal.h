// QR, symmetric eigenproblems and singular values: see orthogonal.ks.
//
// LAPACK does the large ones, and those that loops give up. It also finds whatever vectors a program
// sees, so that they have the signs of NumPy's.
#pragma once

#include "jacobi.h"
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

// Householder's reflection I − weight v vᵀ of a column. The first number of v is 1, whatever is there.
inline void reflect(Float* column, const Float* v, Float weight, Integer count) {
    const Float along = weight * (column[0] + dot_of(v + 1, column + 1, count - 1));
    column[0] -= along, subtract_scaled(column + 1, along, v + 1, count - 1);
}

// As LAPACK does, for m columns of n numbers. It gives up if a square might leave the range.
inline bool reflect_by_loops(Float* columns, Float* weights, Integer n, Integer m) {
    for (Integer k = 0; k < min(n, m); ++k) {
        Float* const v = columns + k * n + k;
        const Integer count = n - k;
        Integer zeros = 1;
        while (zeros < count && v[zeros] == 0) ++zeros;
        weights[k] = 0;
        if (zeros == count) continue;
        const Float squares = dot_of(v, v, count);
        if (!is_moderate(squares)) return false;
        const Float length = __builtin_signbit(v[0]) ? sqrt(squares) : -sqrt(squares);
        const Float scale = 1 / (v[0] - length);
        weights[k] = (length - v[0]) / length, v[0] = length;
        for (Integer i = 1; i < count; ++i) v[i] *= scale;
        for (Integer j = 1; k + j < m; ++j) reflect(v + j * n, v, weights[k], count);
    }
    return true;
}

// Each row is a column of R, which ends in a reflection's vector. The last has their weights.
[[gnu::noinline]] inline Matrix reflections(Context& ctx, const Matrix& a, Site site) {
    const Integer n = lapack::size(a.dim[0], site), m = lapack::size(a.dim[1], site);
    const Matrix result = new_array(ctx, site, m + 1, n);
    Float *const columns = transposed(data(result), n, data(a), m, n, m), *const weights = columns + m * n;
    cleared(weights, n);
    ctx.spend(n * m * min(n, m));
    if (n == 0 || m == 0) return result;
    if (max(n, m) <= 2 * lapack::small) {
        if (reflect_by_loops(columns, weights, n, m)) return result;
        transposed(columns, n, data(a), m, n, m);
    }
    Scratch scratch{ctx, site};
    int info;
    lapack::with_workspace(scratch, max(n, m), [&](Float* work, int size) {
        lapack::geqrf(n, m, columns, n, weights, work, size, info);
    });
    return result;
}

// Each row is a column of the product of those reflections, which is Q.
[[gnu::noinline]] inline Matrix reflected(Context& ctx, const Matrix& packed, bool full, Site site) {
    const Integer n = packed.dim[1], m = packed.dim[0] - 1, k = min(n, m), rows = full ? n : k;
    const Matrix result = new_zeros(ctx, site, rows, n);
    const Float *const columns = data(packed), *const weights = columns + m * n;
    ctx.spend(n * k * rows);
    if (n <= 2 * lapack::small || k == 0) {
        for (Integer j = 0; j < rows; ++j) data(result)[j * n + j] = 1;
        for (Integer i = k; i--;)
            for (Integer j = i; weights[i] != 0 && j < rows; ++j)
                reflect(data(result) + j * n + i, columns + i * n + i, weights[i], n - i);
        return result;
    }
    Scratch scratch{ctx, site};
    int info;
    copied(data(result), columns, k * n);
    lapack::with_workspace(scratch, n, [&](Float* work, int size) {
        lapack::orgqr(n, rows, k, data(result), n, weights, work, size, info);
    });
    return result;
}

// The first row has the eigenvalues, and each other an eigenvector.
[[gnu::noinline]] inline Matrix diagonalised(Context& ctx, const Matrix& a, bool vectors,
                                             bool any_signs, Site site) {
    const Integer n = a.dim[0];
    check_same_size(n, a.dim[1], site);
    const Matrix result = new_array(ctx, site, 1 + vectors * n, n);
    if (any_signs && n <= jacobi::most && jacobi::diagonalise(data(result), data(a), n, vectors)) return result;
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
                                         bool any_signs, Site site) {
    const Integer n = lapack::size(a.dim[0], site), m = lapack::size(a.dim[1], site), k = min(n, m);
    const Integer rows = vectors && full ? max(n, m) : k, right = vectors * (full ? m : k);
    const Integer stride = lapack::size(1 + vectors * (n + m), site);
    const Matrix result = new_zeros(ctx, site, rows, stride);
    Float* const out = data(result);
    for (Integer i = 0; k == 0 && i < rows; ++i) out[i * stride + 1 + i] = 1;
    if (k == 0 || is_spoiled(result, data(a), n * m)) return result;
    if (any_signs && !full && max(n, m) <= jacobi::most && jacobi::orthogonalise(out, data(a), n, m, vectors))
        return result;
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
