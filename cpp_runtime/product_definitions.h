// The definitions behind product.h. They depend on the dtype and on the width of the vectors.
//
// A tile of the result stays in registers while the depth goes by. Elements of `a` are broadcast,
// so any layout will do. Those of `b` are loaded as vectors, so it is packed unless it lies that way.
#pragma once

#include "lanes_memory.h"
#include "product.h"
#include "product_nests.h"
#include "split.h"

namespace ks {
namespace products {

constexpr int tile_rows = 6, most_vectors = 4, tile_vectors = KS_VECTOR_BYTES == 64 ? 4 : 2;
constexpr Integer slice_depth = 256, block_columns = 2048 / sizeof(Float);

// What the tiles of one block have in common.
struct Tiles {
    Integer a_row, a_step, b_step, depth, c_row;
    Float sign;
    bool adds, gives_up_at_nan;
};

// Only a NaN can tell a strong zero from a plain one. If it gives up, it has written nothing.
template <int rows, int vectors>
bool run_tile(const Tiles& t, Float* c, const Float* a, const Float* b, Integer columns) {
    constexpr int size = rows * vectors;
    const Mask last = first_lanes(columns - (vectors - 1) * width);
    const Integer a_row = t.a_row, a_step = t.a_step, b_step = t.b_step, c_row = t.c_row;
    Floats sums[size] = {};
#pragma GCC unroll 2
    for (Integer k = t.depth; k > 0; --k, a += a_step, b += b_step) {
        Floats y[vectors];
#pragma GCC unroll 4
        for (int v = 0; v < vectors; ++v)
            y[v] = v < vectors - 1 ? load(b + v * width) : load(b + v * width, last);
#pragma GCC unroll 24
        for (int s = 0; s < size; ++s) sums[s] += a[s / vectors * a_row] * y[s % vectors];
    }
    if (t.gives_up_at_nan) {
        Floats all[vectors] = {};
#pragma GCC unroll 24
        for (int s = 0; s < size; ++s) all[s % vectors] += sums[s];
#pragma GCC unroll 4
        for (int v = 1; v < vectors; ++v) all[0] += all[v];
        if (KS_UNLIKELY(any(ne(all[0], all[0])))) return false;
    }
    alignas(64) static const Float zeros[most_vectors * width] = {};
    const Floats sign = splat(t.sign);
    const Float* const old = t.adds ? c : zeros;
    const Integer old_row = t.adds ? c_row : 0;
#pragma GCC unroll 24
    for (int s = 0; s < size; ++s) {
        const Float* from = old + s / vectors * old_row + s % vectors * width;
        Float* to = c + s / vectors * c_row + s % vectors * width;
        if (s % vectors < vectors - 1)
            store(to, load(from) + sign * sums[s]);
        else
            store(to, load(from, last) + sign * sums[s], last);
    }
    return true;
}

template <int rows, int most>
KS_INLINE bool run_narrowest(const Tiles& t, Float* c, const Float* a, const Float* b, Integer columns) {
    if constexpr (most > 1)
        if (columns <= (most - 1) * width) return run_narrowest<rows, most - 1>(t, c, a, b, columns);
    return run_tile<rows, most>(t, c, a, b, columns);
}

// Puts the sums for some columns of a row in their places, wherever those are.
inline void deliver(const Product& p, Integer i, Integer first, Integer count, const Float* sums) {
    auto one_by_one = [&](auto* to) {
        for (Integer j = 0; j < count; ++j, to += p.c.column)
            *to = (p.adds ? *to : 0) + p.sign * sums[j];
    };
    auto in_vectors = [&](auto* to) {
        for (Integer j = 0; j < count; j += width) {
            const Mask mask = first_lanes(count - j);
            const Floats sum = p.sign * load(sums + j, mask);
            p.adds ? accumulate(to + j, sum, mask) : store(to + j, 0 + sum, mask);
        }
    };
    void* const place = p.c.from(i, first).data;
    if (!is_double && p.c.wide) return p.c.column == 1 ? in_vectors((double*)place) : one_by_one((double*)place);
    p.c.column == 1 ? in_vectors((Float*)place) : one_by_one((Float*)place);
}

// Some columns of a row, with the strength of every zero.
[[gnu::cold]] inline void carefully(const Product& p, Integer i, Integer first, Integer count) {
    for (Integer j = first; j < first + count; j += width) {
        const Integer some = min(first + count - j, Integer(width));
        Floats sum{};
        for (Integer k = 0; k < p.depth; ++k) {
            if (p.a.strong && p.a(i, k) == 0) continue;
            const Floats x = splat(p.a(i, k));
            const Floats y = load_strided(&p.b(j, k), p.b.row, first_lanes(some));
            sum += p.b.strong ? scale(y, x) : x * y;
        }
        deliver(p, i, j, some, (const Float*)&sum);
    }
}

// Copies `b` into panels of so many columns, in each of which a step's elements lie together.
template <Integer panel>
void pack(Float* panels, const Product& p) {
    const Integer depth = p.depth, m = p.m, step = p.b.step;
    auto column = [=](Address j) { return panels + j / panel * panel * depth + j % panel; };
    for (Integer k = 0; p.b.row == 1 && k < depth; ++k) {
        const Float* const from = p.b.data + k * step;
        Integer j = 0;
        for (; j + width <= m; j += width) {
            __builtin_prefetch(from + 2 * step + j);
            store(column(j) + k * panel, load(from + j));
        }
        if (j < m) store(column(j) + k * panel, load(from + j, first_lanes(m - j)));
    }
    for (Integer j = 0; p.b.row != 1 && j < m; j += width) {
        Float* const to = column(j);
        const Mask mask = first_lanes(m - j);
        if (p.b.step == 1) {
            load_rows((Floats*)to, panel / width, &p.b(j, 0), p.b.row, p.depth, mask);
        } else {
            for (Integer k = 0; k < p.depth; ++k)
                store(to + k * panel, load_strided(&p.b(j, k), p.b.row, mask));
        }
    }
}

// One block of columns and one slice of the depth. With room for `panels`, `b` is packed there.
inline void by_tiles(const Product& p, Float* panels) {
    constexpr Integer narrow = tile_vectors * width, wide = most_vectors * width;
    const Integer panel = p.n == 1 && !panels ? wide : narrow;
    if (panels) pack<narrow>(panels, p);
    const bool is_direct = !p.c.wide && (p.c.column == 1 || p.m == 1);
    const bool is_far = is_direct && p.adds && p.c.row > block_columns;
    const bool copies_a = p.a.row == 1 && p.a.step > 64 && p.m > 2 * panel;  // its lines would clash
    alignas(64) Float sums[tile_rows * wide], a_copy[slice_depth * tile_rows];
    Tiles t{p.a.row, p.a.step, panels ? panel : p.b.step, p.depth, is_direct ? p.c.row : wide,
            is_direct ? p.sign : 1, is_direct && p.adds, p.a.strong || p.b.strong};
    for (Integer i = 0, rows; i < p.n; i += rows) {
        // Fewer than four rows leave the multipliers waiting for their sums.
        const Integer left = p.n - i;
        rows = left >= tile_rows && left != 8 ? tile_rows : left >= 4 ? 4 : min(left, Integer(2));
        const Float* a = &p.a(i, 0);
        t.a_step = p.a.step;
        if (copies_a && rows == tile_rows) {
            for (Integer k = 0; k < p.depth; ++k)
                __builtin_memcpy(a_copy + k * tile_rows, &p.a(i, k), tile_rows * sizeof(Float));
            a = a_copy, t.a_step = tile_rows;
        }
        for (Integer j = 0; j < p.m; j += panel) {
            const Float* const b = panels ? panels + j * p.depth : p.b.data + j;
            Float* const c = is_direct ? (Float*)p.c.data + i * p.c.row + j : sums;
            const Integer columns = min(panel, p.m - j);
            for (Integer r = 0; is_far && r < rows; ++r)
                for (int v = 0; v < tile_vectors; ++v) __builtin_prefetch(c + r * p.c.row + v * width);
            const bool is_done =
                rows == tile_rows ? run_narrowest<tile_rows, tile_vectors>(t, c, a, b, columns)
                : rows == 4       ? run_narrowest<4, tile_vectors>(t, c, a, b, columns)
                : rows == 2       ? run_narrowest<2, tile_vectors>(t, c, a, b, columns)
                                  : run_narrowest<1, most_vectors>(t, c, a, b, columns);
            for (Integer r = 0; KS_UNLIKELY(!(is_done && is_direct)) && r < rows; ++r)
                is_done ? deliver(p, i + r, j, columns, sums + r * wide) : carefully(p, i + r, j, columns);
        }
    }
}

// A matrix times a vector, when both lie along the depth: four inner products at a time.
inline void by_inner_products(const Product& p) {
    constexpr int together = 4, batch = 64;
    const Integer whole = p.depth & -Integer(width);
    const Integer ahead = p.depth < 32 * width ? 4 * together * p.b.row : 16 * width;
    const Mask rest = first_lanes(p.depth - whole);
    const Float* const x = p.a.data;
    Float totals[batch];
    for (Integer first = 0; first < p.m; first += batch) {
        const Integer count = min(Integer(batch), p.m - first);
        Float all = 0;
        for (Integer j = 0; j < count; j += together) {
            const Float* rows[together];
            Floats sums[together];
#pragma GCC unroll 4
            for (int r = 0; r < together; ++r) {
                rows[r] = &p.b(first + min(j + r, count - 1), 0);
                sums[r] = load(x + whole, rest) * load(rows[r] + whole, rest);
            }
            for (Integer k = 0; k < whole; k += width)
#pragma GCC unroll 4
                for (int r = 0; r < together; ++r) {
                    __builtin_prefetch(rows[r] + k + ahead);
                    sums[r] += load(x + k) * load(rows[r] + k);
                }
            Float* const found = totals + j;
#pragma GCC unroll 4
            for (int r = 0; r < together; ++r) found[r] = add_across(sums[r]);
            all += (found[0] + found[1]) + (found[2] + found[3]);
        }
        if (KS_UNLIKELY(all != all) && (p.a.strong || p.b.strong))
            carefully(p, 0, first, count);
        else
            deliver(p, 0, first, count, totals);
    }
}

// A vector times a wide matrix, a few whole rows at a time: the processor fetches ahead along no more.
inline void by_rows(Context& ctx, const Product& p) {
    constexpr int together = 12, ahead = 64;
    Float* const c = (Float*)p.c.data;
    const Integer whole = p.m & -Integer(width);
    const Mask rest = first_lanes(p.m - whole);
    if (!p.adds) __builtin_memset(c, 0, p.m * sizeof(Float));
    auto add = [&](auto count, const Float* x, const Float* const* rows) {
        auto terms = [&](auto load_from) {
            Floats sum = x[0] * load_from(rows[0]);
#pragma GCC unroll 12
            for (int r = 1; r < count(); ++r) sum += x[r] * load_from(rows[r]);
            return sum;
        };
        for (Integer j = 0; j < whole; j += width)
            accumulate(c + j, terms([&](const Float* row) {
                __builtin_prefetch(row + (j + ahead < p.m ? j + ahead : j + ahead - p.m + together * p.b.step));
                return load(row + j);
            }));
        accumulate(c + whole, terms([&](const Float* row) { return load(row + whole, rest); }), rest);
        ctx.spend(p.m);
    };
    Float x[together];
    const Float* rows[together];
    int held = 0;
    for (Integer k = 0; k < p.depth; ++k) {
        if (p.a.strong && p.a(0, k) == 0) continue;
        x[held] = p.sign * p.a(0, k), rows[held] = &p.b(0, k);
        if (++held == together) add([] { return together; }, x, rows), held = 0;
    }
    int r = 0;
    for (; r + 4 <= held; r += 4) add([] { return 4; }, x + r, rows + r);
    for (; r < held; ++r) add([] { return 1; }, x + r, rows + r);
}

inline bool suits_rows(const Product& p) {
    if (!is_double || p.n != 1 || p.m <= block_columns || p.b.row != 1 || p.c.column != 1) return false;
    for (Integer k = 0; p.b.strong && k < p.depth; ++k)
        if (p.a(0, k) * 0 != 0) return false;
    return true;
}

// Whether a matrix outgrows the cache, so that it had better be read along its lines.
inline bool is_large(Integer rows, Integer columns) { return double(rows) * columns > 1 << 20; }

inline void by_blocks(Context& ctx, const Product& p, Site site) {
    const bool is_vector = p.n == 1;
    const bool is_inner = is_vector && p.b.step == 1 && p.a.step == 1 && (p.b.row != 1 || p.m == 1);
    // A block is also worth its copy if many rows read it, and its own lie far apart.
    const bool is_read_again = p.n > 32 || (p.n > 1 && is_large(p.m, p.depth));
    const bool packs = !is_inner && p.m > 1 && (p.b.row != 1 || (p.b.step > 128 && is_read_again));
    const Integer depth = is_inner ? slice_depth * width : slice_depth;
    const Integer columns = is_inner ? p.m : block_columns;
    char* const mark = ctx.stack.mark();
    const Integer room = (min(p.m, columns) + most_vectors * width) * min(p.depth, depth);
    Float* const panels = packs ? ctx.stack.alloc<Float>(room, site) : nullptr;
    auto run = [&](const Product& block) {
        ctx.spend(block.n * block.m * block.depth / width + 1);
        is_inner ? by_inner_products(block) : by_tiles(block, panels);
    };
    if (p.depth <= depth && p.m <= columns) {
        run(p);
    } else {
        for (Integer k = 0; k == 0 || k < p.depth; k += depth)
            for (Integer j = 0; j < p.m; j += columns)
                run({p.c.from(0, j), p.a.from(0, k), p.b.from(j, k), p.n, min(p.m - j, columns),
                     min(p.depth - k, depth), p.sign, p.adds || k > 0});
    }
    ctx.stack.release(mark);
}

// Planning would take longer than a tiny product. A row is one masked vector, or two that overlap.
template <bool has_two>
void tiny(const Product& p) {
    const Mask mask = first_lanes(p.m);
    const Integer second = p.m - width, depth = p.depth, step = p.a.step;
    Floats left[tiny_side], right[tiny_side];
    for (Integer k = 0; k < depth; ++k) {
        const Float* const b = &p.b(0, k);
        if (!has_two) left[k] = p.b.row == 1 ? load(b, mask) : load_strided(b, p.b.row, mask);
        else if (p.b.row == 1) left[k] = load(b), right[k] = load(b + second);
        else left[k] = load_strided(b, p.b.row), right[k] = load_strided(&p.b(second, k), p.b.row);
    }
    for (Integer i = 0; i < p.n; ++i) {
        const Float* const a = &p.a(i, 0);
        Float* const c = (Float*)p.c.data + i * p.c.row;
        Floats x{}, y{};
        for (Integer k = 0; k < depth; ++k) {
            x += a[k * step] * left[k];
            if (has_two) y += a[k * step] * right[k];
        }
        if (KS_UNLIKELY(any(ne(x + y, x + y))) && (p.a.strong || p.b.strong)) {
            carefully(p, i, 0, p.m);
        } else if (has_two) {
            x = (p.adds ? load(c) : Floats()) + p.sign * x;
            y = (p.adds ? load(c + second) : Floats()) + p.sign * y;
            store(c, x), store(c + second, y);
        } else {
            store(c, (p.adds ? load(c, mask) : Floats()) + p.sign * x, mask);
        }
    }
}

// A float32 sum of very many slices is added up in doubles: see Note [Long sums].
inline void in_doubles(Context& ctx, const Product& p, Site site) {
    char* const mark = ctx.stack.mark();
    double* const totals = ctx.stack.alloc<double>(p.n * p.m, site);
    by_blocks(ctx, {{totals, p.m, 1}, p.a, p.b, p.n, p.m, p.depth, 1, false}, site);
    for (Integer i = 0; i < p.n; ++i)
        for (Integer j = 0; j < p.m; ++j) {
            const Float total = totals[i * p.m + j];
            deliver(p, i, j, 1, &total);
        }
    ctx.stack.release(mark);
}

// Whether the transposed product, c(j, i) = Σ b(j, k) a(i, k), would have the better vectors.
KS_INLINE bool should_transpose(const Product& p) {
    if (p.n == 1 || p.m == 1) return p.n > 1;
    if (p.m < width && p.n >= 2 * p.m && p.depth > 2 * width) return true;
    if (p.m <= 2 * width && p.a.row == 1 && is_large(p.n, p.depth)) return true;
    if (p.n <= 2 * width && p.b.row == 1 && is_large(p.m, p.depth)) return false;
    return p.c.column != 1 && p.c.row == 1;
}

inline void run(Context& ctx, const Product& p, Site site) {
    if (suits_rows(p)) return by_rows(ctx, p);
    const bool is_long = !is_double && !p.c.wide && p.depth > 32 * slice_depth;
    is_long ? in_doubles(ctx, p, site) : by_blocks(ctx, p, site);
}

// Threads that no loop around the product has taken share its longer side, if its sums lie apart.
KS_INLINE void share(Context& ctx, const Product& p, Site site) {
    const double work = double(p.n) * p.m * p.depth * 2 / width;
    if (ctx.threads == 1 || work < 2 * Split::least_work) return run(ctx, p, site);
    const Integer row = p.c.row, column = p.c.column;
    if (!(column > 0 && row >= p.m * column) && !(row > 0 && column >= p.n * row)) return run(ctx, p, site);
    const bool by_rows = p.n > p.m;
    const Split team(ctx, 0, by_rows ? p.n : p.m, by_rows ? tile_rows : tile_vectors * width, work, 0);
    team.run(ctx, [&](Context& own, int part) {
        const Integer first = team.edge(part), count = team.edge(part + 1) - first;
        const Integer i = by_rows ? first : 0, j = first - i;
        run(own, {p.c.from(i, j), p.a.from(i, 0), p.b.from(j, 0), by_rows ? count : p.n, by_rows ? p.m : count,
                  p.depth, p.sign, p.adds}, site);
    });
}

}  // namespace products

void multiply(Context& ctx, const Product& p, Site site) {
    if (p.n <= 0 || p.m <= 0 || (p.depth <= 0 && p.adds)) return;
    if (KS_UNLIKELY(p.depth < 0)) return multiply(ctx, {p.c, p.a, p.b, p.n, p.m, 0, 1, false}, site);
    if (max(p.n, p.depth) <= tiny_side && p.m <= 2 * width && p.c.column == 1 && !p.c.wide)
        return p.m > width ? products::tiny<true>(p) : products::tiny<false>(p);
    if (!products::should_transpose(p)) return products::share(ctx, p, site);
    const Totals c{(Float*)p.c.data, p.c.column, p.c.row, p.c.wide};
    products::share(ctx, {c, p.b, p.a, p.m, p.n, p.depth, p.sign, p.adds}, site);
}

}  // namespace ks
