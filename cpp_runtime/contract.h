// Products of whole matrices, added to their destination: see `prelude/contract.ks`.
#pragma once

#include "blas.h"
#include "lanes_memory.h"
#include "product.h"
#include "split.h"

namespace ks {

constexpr Integer gram_side = 192;

// An operand. Its rows are those of the result, or its columns; its depth is summed over.
struct Contracted {
    Factor factor;
    Integer rows, depth;

    Contracted(const Array<2, Float>& a, bool transposed, bool strong)
        : factor{data(a), transposed ? 1 : a.dim[1], transposed ? a.dim[1] : 1, strong},
          rows(a.dim[transposed]), depth(a.dim[!transposed]) {}
};

inline bool all_finite(const Float* x, Integer count) {
    Mask others{};
    Integer i = 0;
    for (; i + width <= count; i += width) others |= ne(load(x + i) * 0, Floats());
    return !any(others | ne(load(x + i, first_lanes(count - i)) * 0, Floats()));
}

struct by_loops {
    static void add(Context& ctx, const Product& p, Site site) { multiply(ctx, p, site); }
};

#ifdef KS_BLAS
struct by_blas {
    // BLAS packs both operands, which pays only if every side is long.
    static constexpr Integer least_side = 320, block = 2048, slice = 1024;

    static bool is_finite(const Factor& x, Integer rows, Integer depth) {
        const bool by_rows = x.step == 1;
        for (Integer line = 0; line < (by_rows ? rows : depth); ++line)
            if (!all_finite(by_rows ? &x(line, 0) : &x(0, line), by_rows ? depth : rows)) return false;
        return true;
    }

    // It knows no strong zeros, 64-bit strides or long float32 sums.
    static bool suits(const Product& p) {
        if (min(min(p.n, p.m), p.depth) < least_side || (!is_double && p.depth > 32 * slice))
            return false;
        if ((p.c.row | p.a.row | p.a.step | p.b.row | p.b.step) >> 31) return false;
        return (!p.a.strong || is_finite(p.b, p.m, p.depth)) &&
               (!p.b.strong || is_finite(p.a, p.n, p.depth));
    }

    // In blocks, between which the host is polled.
    static void add(Context& ctx, const Product& p, Site site) {
        if (!suits(p)) return multiply(ctx, p, site);
        constexpr int row_major = 101, as_it_is = 111;
        for (Integer i = 0; i < p.n; i += block)
            for (Integer j = 0; j < p.m; j += block)
                for (Integer k = 0; k < p.depth; k += slice) {
                    const Integer n = min(block, p.n - i), m = min(block, p.m - j);
                    const Integer depth = min(slice, p.depth - k);
                    auto gemm = [&](auto product) {
                        product(row_major, as_it_is + (p.a.step != 1), as_it_is + (p.b.step == 1), n,
                                m, depth, 1, &p.a(i, k), max(p.a.row, p.a.step), &p.b(j, k),
                                max(p.b.row, p.b.step), 1, p.c.from(i, j).data, p.c.row);
                    };
                    ctx.spend(n * m * depth);
                    is_double ? gemm(scipy_cblas_dgemm) : gemm(scipy_cblas_sgemm);
                }
    }
};
#else
using by_blas = by_loops;
#endif

// A matrix times its own transpose: each block below the diagonal serves its mirror image too.
template <class Method>
void gram(Context& ctx, Float* c, Integer m, const Factor& x, Integer n, Integer depth, Site site) {
    const Integer blocks = n / gram_side, side = (n - 1) / blocks + 1;
    const Split team(ctx, 0, blocks * (blocks + 1) / 2, 1, double(n) * n * depth / width, 0);
    team.run(ctx, [&](Context& ctx, int part) {
        char* const mark = ctx.stack.mark();
        Float* const sums = ctx.stack.alloc<Float>(side * side, site);
        for (Integer i = 0, block = 0; i < n; i += side)
            for (Integer j = 0; j <= i; j += side, ++block) {
                if (block < team.edge(part) || block >= team.edge(part + 1)) continue;
                const Integer rows = min(side, n - i), columns = min(side, n - j);
                const Totals own{cleared(sums, side * side), side, 1};
                Method::add(ctx, {own, x.from(i, 0), x.from(j, 0), rows, columns, depth}, site);
                for (Integer r = 0; r < rows; ++r)
                    add_elements(ctx, c + (i + r) * m + j, sums + r * side, columns, site);
                for (Integer s = 0; j < i && s < columns; ++s)
                    for (Integer r = 0; r < rows; ++r) c[(j + s) * m + i + r] += sums[r * side + s];
            }
        ctx.stack.release(mark);
    });
}

template <class Method>
[[gnu::noinline]] void contract(Context& ctx, Float* c, Integer n, Integer m, const Contracted& a,
                                const Contracted& b, Site site) {
    const Integer rows = min(n, a.rows), columns = min(m, b.rows), depth = min(a.depth, b.depth);
    const Factor &x = a.factor, &y = b.factor;
    if (max(max(rows, columns), depth) <= tiny_side)
        return multiply(ctx, {{c, m, 1}, x, y, rows, columns, depth}, site);
    const bool is_same = x.data == y.data && x.row == y.row && x.step == y.step && x.strong == y.strong;
    if (is_same && rows == columns && rows >= 2 * gram_side && depth >= gram_side)
        return gram<Method>(ctx, c, m, x, rows, depth, site);
    const Split team(ctx, 0, rows, 24, double(rows) * columns * depth / width, 0);
    team.run(ctx, [&](Context& ctx, int part) {
        const Integer first = team.edge(part), count = team.edge(part + 1) - first;
        const Totals own{c + first * m, m, 1};
        Method::add(ctx, {own, a.factor.from(first, 0), b.factor, count, columns, depth}, site);
    });
}

}  // namespace ks
