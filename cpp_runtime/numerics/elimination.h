// Triangular solves and the Cholesky and LU factors: see triangular.ks and systems.ks.
//
// LAPACK makes the large factors. The loops here make the small ones, and all of them in an export.
#pragma once

#include "lapack.h"

namespace ks {

// One triangle of a square matrix, or the transpose of that. A `unit` one has ones on its diagonal.
struct Triangle {
    const Float* data;
    Integer size, stride;
    bool lower, transposed, unit;

    Factor entries() const { return {data, transposed ? 1 : stride, transposed ? stride : 1}; }
    bool goes_down() const { return lower != transposed; }
    Triangle part(Integer first, Integer count) const {
        return {data + first * (stride + 1), count, stride, lower, transposed, unit};
    }
};

inline void substitute_by_loops(Context& ctx, Triangle t, Float* x, Integer m, bool strong) {
    const Factor entries = t.entries();
    for (Integer solved = 0; solved < t.size; ++solved) {
        const Integer i = t.goes_down() ? solved : t.size - 1 - solved, first = t.goes_down() ? 0 : i + 1;
        const Float pivot = t.unit ? 1 : entries(i, i);
        ctx.spend(solved * m);
        Integer j = 0;
        for (; !strong && j + width <= m; j += width) {
            Floats rest = load(x + i * m + j);
            for (Integer k = first; k < first + solved; ++k) rest -= entries(i, k) * load(x + k * m + j);
            store(x + i * m + j, t.unit ? rest : rest / pivot);
        }
        for (; j < m; ++j) {
            Float rest = x[i * m + j];
            for (Integer k = first; k < first + solved; ++k)
                rest -= strong ? scale_both(entries(i, k), x[k * m + j]) : entries(i, k) * x[k * m + j];
            x[i * m + j] = strong ? over(rest, pivot) : rest / pivot;
        }
    }
}

// One column, along whichever lines of the triangle lie in order.
inline void substitute_vector(Context& ctx, Triangle t, Float* x) {
    ctx.spend(t.size * t.size);
    for (Integer solved = 0; solved < t.size; ++solved) {
        const Integer i = t.goes_down() ? solved : t.size - 1 - solved;
        const Integer first = t.lower ? 0 : i + 1, count = t.lower ? i : t.size - first;
        const Float* const row = t.data + i * t.stride;
        if (!t.transposed) x[i] -= dot_of(row + first, x + first, count);
        if (!t.unit) x[i] /= row[i];
        if (t.transposed) subtract_scaled(x + first, x[i], row + first, count);
    }
}

// One half, and then the other, which leaves nearly all the work to matrix products.
inline void substitute_by_halves(Context& ctx, Triangle t, Float* x, Integer m, Site site) {
    if (t.size <= 12) return substitute_by_loops(ctx, t, x, m, false);
    const Integer count = (t.size + 15) / 16 * 8, rest = t.size - count;
    const Integer first = t.goes_down() ? 0 : rest, second = t.goes_down() ? count : 0;
    substitute_by_halves(ctx, t.part(first, count), x + first * m, m, site);
    const Factor known{x + first * m, 1, m};
    multiply(ctx, {{x + second * m, m, 1}, t.entries().from(second, first), known, rest, m, count, -1}, site);
    substitute_by_halves(ctx, t.part(second, rest), x + second * m, m, site);
}

// Overwrites the m columns of x with T⁻¹ x. If they are `strong`, zeros win as in `$both`.
inline void substitute(Context& ctx, Triangle t, Float* x, Integer m, bool strong, Site site) {
    if (t.size <= lapack::small || m == 0) return substitute_by_loops(ctx, t, x, m, strong);
    Scratch scratch{ctx, site};
    const Integer count = t.size * m;
    const Float* const given = strong ? copied(scratch.alloc(count), x, count) : nullptr;
    m == 1 ? substitute_vector(ctx, t, x) : substitute_by_halves(ctx, t, x, m, site);
    if (strong && !all_finite(x, count)) substitute_by_loops(ctx, t, copied(x, given, count), m, true);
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
    Float* const l = data(result);
#ifdef KS_BLAS
    if (n > 4 * lapack::small) {
        Scratch scratch{ctx, site};
        Float* const columns = transposed(scratch.alloc(n * n), n, data(a), n, n, n);
        int failed;
        ctx.spend(n * n * n);
        lapack::potrf("L", n, columns, n, failed, 1);
        transposed(l, n, columns, n, n, n);
        for (Integer i = 0; i < n; ++i) cleared(l + i * n + i + 1, n - i - 1);
        if (!failed) return result;
    }
#endif
    for (Integer j = 0; j < n; ++j) {
        ctx.spend(j * n);
        const Float square = data(a)[j * n + j] - dot_of(l + j * n, l + j * n, j), pivot = sqrt(square);
        l[j * n + j] = over(square, pivot);
        for (Integer i = j + 1; i < n; ++i) {
            l[i * n + j] = over(data(a)[i * n + j] - dot_of(l + i * n, l + j * n, j), pivot);
            l[j * n + i] = 0;
        }
    }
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
            if (m > lapack::small) copied(target + to * m, source + from * m, m);
            for (Integer j = 0; m <= lapack::small && j < m; ++j) target[to * m + j] = source[from * m + j];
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
