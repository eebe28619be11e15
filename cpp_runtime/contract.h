// Matrix products, added to their destination: see `prelude/contract.ks`.
#pragma once

#include "blas.h"
#include "lanes_memory.h"
#include "split.h"

namespace ks {

// An operand. Its rows are those of the result, or its columns; its depth is summed over.
struct Factor {
    const Float* data;
    Integer rows, depth, stride;
    bool transposed, strong;

    Factor(const Array<2, Float>& a, bool transposed, bool strong)
        : data(ks::data(a)), rows(a.dim[transposed]), depth(a.dim[!transposed]), stride(a.dim[1]),
          transposed(transposed), strong(strong) {}

    const Float& operator()(Integer row, Integer k) const {
        return transposed ? data[k * stride + row] : data[row * stride + k];
    }

    Factor part(Integer row, Integer most_rows, Integer k, Integer most_depth) const {
        Factor part = *this;
        part.data = &(*this)(row, k);
        part.rows = min(most_rows, rows - row), part.depth = min(most_depth, depth - k);
        return part;
    }
};

inline bool all_finite(const Float* x, Integer count) {
    Mask others{};
    Integer i = 0;
    for (; i + width <= count; i += width) others |= ne(load(x + i) * 0, Floats());
    return !any(others | ne(load(x + i, first_lanes(count - i)) * 0, Floats()));
}

// For a tiny product, or one with an infinity or a NaN, which tell a strong zero from a plain one.
inline void term_by_term(Context& ctx, Float* c, Integer stride, Factor a, Factor b) {
    for (Integer i = 0; i < a.rows; ++i)
        for (Integer j = 0; j < b.rows; ++j) {
            ctx.spend(a.depth);
            double total = c[i * stride + j];
            for (Integer k = 0; k < a.depth; ++k)
                if (!(a.strong && a(i, k) == 0) && !(b.strong && b(j, k) == 0))
                    total += a(i, k) * b(j, k);
            c[i * stride + j] = Float(total);
        }
}

// Copies an operand into panels of `height` rows, in the order in which they will be read.
template <int height>
void pack_panels(Float* panels, Factor x) {
    for (Integer top = 0; top < x.rows; top += height, panels += height * x.depth) {
        const Integer rows = min(Integer(height), x.rows - top);
        if (rows < height) cleared(panels, height * x.depth);
        if (x.transposed)
            for (Integer k = 0; k < x.depth; ++k)
                __builtin_memcpy(panels + k * height, &x(top, k), rows * sizeof(Float));
        else
            for (Integer r = 0; r < rows; ++r)
                for (Integer k = 0; k < x.depth; ++k) panels[k * height + r] = x(top + r, k);
    }
}

// A tile of the result stays in registers, a panel of `a` in the first cache, and `b` in the second.
struct by_loops {
    static constexpr int tile_rows = 6, vectors = KS_VECTOR_BYTES == 64 ? 4 : 2;
    static constexpr int tile_columns = vectors * width;
    static constexpr Integer rows = 2052, columns = 2048 / sizeof(Float), depth = 256;

    static void tile(Float* c, Integer stride, Integer n, Integer m, const Float* a, const Float* b,
                     Integer depth) {
        Floats sums[tile_rows * vectors] = {};
        for (Integer r = 0; r < n; ++r)
            for (int v = 0; v < vectors; ++v) __builtin_prefetch(c + r * stride + v * width);
        for (Integer k = 0; k < depth; ++k, a += tile_rows, b += tile_columns)
#pragma GCC unroll 24
            for (int s = 0; s < tile_rows * vectors; ++s)
                sums[s] += a[s / vectors] * load(b + s % vectors * width);
        Floats stored[tile_rows * vectors];  // indexed by variables, as registers cannot be
#pragma GCC unroll 24
        for (int s = 0; s < tile_rows * vectors; ++s) stored[s] = sums[s];
        for (Integer r = 0; r < n; ++r)
            for (Integer j = 0; j < m; j += width)
                accumulate(c + r * stride + j, stored[r * vectors + j / width], first_lanes(m - j));
    }

    static void add(Context& ctx, Float* c, Integer stride, Factor a, Factor whole_b, Site site) {
        char* const mark = ctx.stack.mark();
        auto* left = ctx.stack.alloc<Float>((a.rows + tile_rows) * a.depth, site);
        auto* right = ctx.stack.alloc<Float>(columns * a.depth, site);
        pack_panels<tile_rows>(left, a);
        for (Integer first = 0; first < whole_b.rows; first += columns) {
            const Factor b = whole_b.part(first, columns, 0, a.depth);
            pack_panels<tile_columns>(right, b);
            for (Integer i = 0; i < a.rows; i += tile_rows)
                for (Integer j = 0; j < b.rows; j += tile_columns)
                    tile(c + i * stride + first + j, stride, min(Integer(tile_rows), a.rows - i),
                         min(Integer(tile_columns), b.rows - j), left + i * a.depth,
                         right + j * a.depth, a.depth);
        }
        ctx.stack.release(mark);
    }
};

#ifdef KS_BLAS
struct by_blas {
    static constexpr Integer rows = 2048, depth = 1024;

    static void add(Context& ctx, Float* c, Integer stride, Factor a, Factor b, Site) {
        if ((stride | a.stride | b.stride) >> 31) return term_by_term(ctx, c, stride, a, b);
        constexpr int row_major = 101, as_it_is = 111;
        auto gemm = [&](auto product) {
            product(row_major, as_it_is + a.transposed, as_it_is + !b.transposed, a.rows, b.rows,
                    a.depth, 1, a.data, a.stride, b.data, b.stride, 1, c, stride);
        };
        is_double ? gemm(scipy_cblas_dgemm) : gemm(scipy_cblas_sgemm);
    }
};
#else
using by_blas = by_loops;
#endif

// In slices of the depth, between which the host is polled. In float32 they are added up as a tree
// of 32 to a node: see Note [Long sums].
template <class Method>
void add_slices(Context& ctx, Float* c, Integer stride, Factor a, Factor b, Site site) {
    Integer slice = Method::depth;
    while (!is_double && slice * 32 < a.depth) slice *= 32;
    for (Integer k = 0; k < a.depth; k += slice) {
        const Factor left = a.part(0, a.rows, k, slice), right = b.part(0, b.rows, k, slice);
        if (slice == Method::depth) {
            ctx.spend(a.rows * b.rows * left.depth);
            Method::add(ctx, c, stride, left, right, site);
            continue;
        }
        char* const mark = ctx.stack.mark();
        Float* sum = cleared(ctx.stack.alloc<Float>(a.rows * b.rows, site), a.rows * b.rows);
        add_slices<Method>(ctx, sum, b.rows, left, right, site);
        for (Integer i = 0; i < a.rows; ++i)
            for (Integer j = 0; j < b.rows; ++j) c[i * stride + j] += sum[i * b.rows + j];
        ctx.stack.release(mark);
    }
}

template <class Method>
[[gnu::noinline]] void contract(Context& ctx, Float* c, Integer n, Integer m, Factor a, Factor b,
                                Site site) {
    constexpr Integer block_columns = 2048;
    const Integer depth = min(a.depth, b.depth);
    if (n == 0 || m == 0 || depth == 0 || a.rows == 0 || b.rows == 0) return;
    const bool is_plain = double(n) * m * depth > 64 &&
                          (!a.strong || all_finite(b.data, b.rows * b.depth)) &&
                          (!b.strong || all_finite(a.data, a.rows * a.depth));
    a = a.part(0, n, 0, depth), b = b.part(0, m, 0, depth);
    if (!is_plain) return term_by_term(ctx, c, m, a, b);
    const Split team(ctx, 0, a.rows, 24, double(a.rows) * b.rows * depth / width, 0);
    team.run(ctx, [&](Context& ctx, int part) {
        for (Integer i = team.edge(part), end = team.edge(part + 1); i < end; i += Method::rows)
            for (Integer j = 0; j < b.rows; j += block_columns)
                add_slices<Method>(ctx, c + i * m + j, m, a.part(i, min(Method::rows, end - i), 0, depth),
                                   b.part(j, block_columns, 0, depth), site);
    });
}

}  // namespace ks
