// Triangular solves and the Cholesky and LU factors: see triangular.ks and systems.ks.
//
// LAPACK does the large ones. The loops here do the small ones, those that hold an infinity or a
// NaN, and all of them in an export.
#pragma once

#include "lapack.h"

namespace ks {

// One triangle of a square matrix, or the transpose of that. A `unit` one has ones on its diagonal.
struct Triangle {
    const Float* data;
    Integer size, stride;
    bool lower, transposed, unit;

    Float operator()(Integer i, Integer j) const {
        return transposed ? data[j * stride + i] : data[i * stride + j];
    }
};

inline void substitute_by_loops(Context& ctx, Triangle t, Float* x, Integer m, bool strong) {
    const bool downwards = t.lower != t.transposed;
    for (Integer solved = 0; solved < t.size; ++solved) {
        const Integer i = downwards ? solved : t.size - 1 - solved, first = downwards ? 0 : i + 1;
        const Float pivot = t.unit ? 1 : t(i, i);
        ctx.spend(solved * m);
        const bool by_rows = m >= width && !strong;
        for (Integer k = first; by_rows && k < first + solved; ++k)
            subtract_scaled(x + i * m, t(i, k), x + k * m, m);
        for (Integer j = 0; j < m; ++j) {
            Float rest = x[i * m + j];
            for (Integer k = first; !by_rows && k < first + solved; ++k)
                rest -= strong ? scale_both(t(i, k), x[k * m + j]) : t(i, k) * x[k * m + j];
            x[i * m + j] = strong ? over(rest, pivot) : rest / pivot;
        }
    }
}

// Overwrites the m columns of x with T⁻¹ x. If they are `strong`, zeros win as in `$both`.
inline void substitute(Context& ctx, Triangle t, Float* x, Integer m, bool strong, Site site) {
    if (t.size <= lapack::small || m == 0) return substitute_by_loops(ctx, t, x, m, strong);
    Scratch scratch{ctx, site};
    const Integer count = t.size * m;
    const Float* const given = copied(scratch.alloc(count), x, count);
#ifdef KS_BLAS
    const int n = lapack::size(t.size, site), columns = lapack::size(m, site);
    const char *half = t.lower ? "U" : "L", *diagonal = t.unit ? "U" : "N";
    const Float one = 1;
    ctx.spend(t.size * count);
    if (m == 1)
        lapack::trsv(half, t.transposed ? "N" : "T", diagonal, n, t.data, t.stride, x, 1, 1, 1, 1);
    else
        lapack::trsm("R", half, t.transposed ? "T" : "N", diagonal, columns, n, &one, t.data,
                     t.stride, x, columns, 1, 1, 1, 1);
#else
    substitute_by_loops(ctx, t, x, m, false);
#endif
    if (!all_finite(x, count)) substitute_by_loops(ctx, t, copied(x, given, count), m, strong);
}

[[gnu::noinline]] inline Matrix substituted(Context& ctx, const Matrix& t, const Matrix& b,
                                            bool lower, bool transposed, bool strong, Site site) {
    const Integer n = b.dim[0], m = b.dim[1];
    check_same_size(t.dim[0], n, site), check_same_size(t.dim[1], n, site);
    const Matrix x = new_array(ctx, site, n, m);
    copied(data(x), data(b), n * m);
    substitute(ctx, {data(t), n, n, lower, transposed, false}, data(x), m, strong, site);
    return x;
}

[[gnu::noinline]] inline Matrix cholesky(Context& ctx, const Matrix& a, Site site) {
    const Integer n = a.dim[0];
    check_same_size(n, a.dim[1], site);
    const Matrix result = new_array(ctx, site, n, n);
    Float* const l = transposed(data(result), n, data(a), n, n, n);  // by columns, until the end
    int failed = 1;
#ifdef KS_BLAS
    if (n > 2 * lapack::small) {
        ctx.spend(n * n * n);
        lapack::potrf("L", n, l, n, failed, 1);
        if (failed) transposed(l, n, data(a), n, n, n);
    }
#endif
    for (Integer j = 0; failed && j < n; ++j) {
        Float* const column = l + j * n + j;
        ctx.spend(j * n);
        for (Integer k = 0; k < j; ++k) subtract_scaled(column, l[k * n + j], l + k * n + j, n - j);
        const Float pivot = sqrt(column[0]);
        for (Integer i = 0; i < n - j; ++i) column[i] = over(column[i], pivot);
    }
    for (Integer top = 0; top < n; top += 16)
        for (Integer i = top + 1; i < n; ++i)
            for (Integer j = top, end = min(i, top + 16); j < end; ++j)
                l[i * n + j] = l[j * n + i], l[j * n + i] = 0;
    return result;
}

inline void swap_rows(Float* a, Float* b, Integer count) {
    for (Integer j = 0; j < count; ++j) {
        const Float kept = a[j];
        a[j] = b[j], b[j] = kept;
    }
}

// The factors of P A = L U, as `$eliminated` lays them out.
[[gnu::noinline]] inline Matrix eliminated(Context& ctx, const Matrix& a, Site site) {
    const Integer n = a.dim[0], m = a.dim[1], stride = m + 1, steps = min(n, m);
    if (!is_double && n > 1 << 24) fail(site, "a matrix has too many rows to count in float32");
    const Matrix result = new_array(ctx, site, n + 1, stride);
    Float *const f = data(result), *const order = f + m, &sign = f[n * stride + m];
    cleared(f + n * stride, m), sign = 1;
    for (Integer i = 0; i < n; ++i) order[i * stride] = Float(i);
#ifdef KS_BLAS
    if (steps > 2 * lapack::small) {
        Scratch scratch{ctx, site};
        Float* const columns = transposed(scratch.alloc(n * m), n, data(a), m, n, m);
        int *const swaps = scratch.alloc<int>(steps), singular;
        ctx.spend(n * m * steps);
        lapack::getrf(lapack::size(n, site), lapack::size(m, site), columns, n, swaps, singular);
        transposed(f, stride, columns, n, m, n);
        for (Integer k = 0; k < steps; ++k)
            if (const Integer other = swaps[k] - 1; other > k && other < n)
                swap_rows(order + k * stride, order + other * stride, 1), sign = -sign;
        return result;
    }
#endif
    for (Integer i = 0; i < n; ++i)
        for (Integer j = 0; j < m; ++j) f[i * stride + j] = data(a)[i * m + j];
    for (Integer k = 0; k < steps; ++k) {
        Float *const top = f + k * stride, *best = top, *const end = f + n * stride;
        ctx.spend(n * m);
        for (Float* row = top + stride; row < end; row += stride)
            if (abs(row[k]) > abs(best[k])) best = row;
        if (best != top) swap_rows(top, best, stride), sign = -sign;
        for (Float* row = top + stride; row < end; row += stride) {
            row[k] = over(row[k], top[k]);
            subtract_scaled(row + k + 1, row[k], top + k + 1, m - k - 1);
        }
    }
    return result;
}

// A⁻¹ b  =  U⁻¹ L⁻¹ P b        A⁻ᵀ b  =  Pᵀ L⁻ᵀ U⁻ᵀ b
[[gnu::noinline]] inline Matrix solved(Context& ctx, const Matrix& factors, const Matrix& b,
                                       bool transposed, bool strong, Site site) {
    const Integer n = b.dim[0], m = b.dim[1];
    check_same_size(factors.dim[0] - 1, n, site), check_same_size(factors.dim[1] - 1, n, site);
    const Matrix result = new_array(ctx, site, n, m);
    const Triangle l{data(factors), n, n + 1, true, transposed, true};
    const Triangle u{data(factors), n, n + 1, false, transposed, false};
    auto permute = [&](Float* target, const Float* source) {
        for (Integer i = 0; i < n; ++i) {
            const Integer other = Integer(l.data[i * l.stride + n]);
            check_index(other, n, site);
            const Integer to = transposed ? other : i, from = transposed ? i : other;
            for (Integer j = 0; j < m; ++j) target[to * m + j] = source[from * m + j];
        }
    };
    Scratch scratch{ctx, site};
    Float* const x = transposed ? copied(scratch.alloc(n * m), data(b), n * m) : data(result);
    if (!transposed) permute(x, data(b));
    substitute(ctx, transposed ? u : l, x, m, strong, site);
    substitute(ctx, transposed ? l : u, x, m, strong, site);
    if (transposed) permute(data(result), x);
    return result;
}

}  // namespace ks
