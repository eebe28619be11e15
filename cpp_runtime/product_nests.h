// Products whose axes are nests of loops, as a convolution's are. Part of `product_definitions.h`.
//
// An operand whose elements lie evenly along both its axes is a matrix. Of any other, one block at
// a time is copied into a table, so a convolution's patches never outgrow the cache.
#pragma once

#include "lanes_memory.h"
#include "product.h"

namespace ks {
namespace products {

constexpr Integer table_side = 128, table_depth = 256;

struct Range {
    Integer first, count;
};

// How one operand moves along an axis. Loops that it steps through evenly count as one.
struct Walk {
    int rank = 0;
    Integer counts[Axis::most] = {1}, strides[Axis::most] = {};  // from the innermost

    Walk(const Axis& axis, Integer Digit::*operand) {
        for (int d = axis.rank; d--;) {
            const Integer count = axis.digits[d].count, stride = axis.digits[d].*operand;
            if (rank && stride == counts[rank - 1] * strides[rank - 1]) counts[rank - 1] *= count;
            else if (count > 1) counts[rank] = count, strides[rank++] = stride;
        }
    }

    // Cuts a range into runs of the innermost loop, and gives where in the operand each starts.
    int runs(Range range, Range* found) const {
        Integer digits[Axis::most] = {}, offset = 0;
        for (Integer d = 0, rest = range.first; rest; rest /= counts[d++])
            offset += (digits[d] = rest % counts[d]) * strides[d];
        int n = 0;
        for (Integer left = range.count; left > 0; left -= found[n++].count) {
            found[n] = {offset, min(counts[0] - digits[0], left)};
            offset -= digits[0] * strides[0], digits[0] = 0;
            for (int d = 1; d < rank; offset -= counts[d] * strides[d], digits[d++] = 0)
                if (offset += strides[d]; ++digits[d] < counts[d]) break;
        }
        return n;
    }

    // How well a copy would do along it.
    Integer ease() const { return min(counts[0], Integer(32)) * (strides[0] == 1 ? width : 1); }
};

struct Layout {
    Walk rows, columns;

    bool is_matrix() const { return rows.rank <= 1 && columns.rank <= 1; }
    bool is_copied_by_rows() const { return columns.ease() >= rows.ease(); }

    // The strides of a block's table. Its lines are padded, so that they do not clash in the cache.
    Range table_strides(Range i, Range j) const {
        auto padded = [](Integer n) { return (n + 2 * width - 1) / (2 * width) * 2 * width | 2 * width; };
        return is_copied_by_rows() ? Range{padded(j.count), 1} : Range{1, padded(i.count)};
    }

    // Calls `move(place in the table, place in the operand, stride there, count)` to cover a block.
    template <class Move>
    void each_run(Range i, Range j, Move move) const {
        const bool by_rows = is_copied_by_rows();
        const Walk &slow = by_rows ? rows : columns, &fast = by_rows ? columns : rows;
        Range lines[table_depth], runs[table_depth];
        const int line_count = slow.runs(by_rows ? i : j, lines), run_count = fast.runs(by_rows ? j : i, runs);
        const Range strides = table_strides(i, j);
        const Integer pitch = by_rows ? strides.first : strides.count, step = fast.strides[0];
        Integer start = 0;
        for (int l = 0; l < line_count; ++l)
            for (Integer s = 0; s < lines[l].count; ++s, start += pitch) {
                const Integer line = lines[l].first + s * slow.strides[0];
                for (Integer r = 0, place = start; r < run_count; place += runs[r++].count)
                    move(place, line + runs[r].first, step, runs[r].count);
            }
    }
};

// A factor, and the block of it that its table holds.
struct Source {
    Factor whole;
    Layout layout;
    Float* table;
    Integer row_held = -1, depth_held = -1;

    Factor block(Range i, Range k) {
        if (layout.is_matrix())
            return Factor{whole.data, layout.rows.strides[0], layout.columns.strides[0], whole.strong}
                .from(i.first, k.first);
        if (i.first != row_held || k.first != depth_held)
            layout.each_run(i, k, [data = whole.data, table = table](Integer place, Integer offset, Integer step, Integer n) {
                Float* const to = table + place;
                const Float* const from = data + offset;
                if (step != 1 || n < width) {
                    for (Integer e = 0; e < n; ++e) to[e] = from[e * step];
                } else {
                    for (Integer e = 0; e < n - width; e += width) store(to + e, load(from + e));
                    store(to + n - width, load(from + n - width));
                }
            });
        row_held = i.first, depth_held = k.first;
        const Range strides = layout.table_strides(i, k);
        return {table, strides.first, strides.count, whole.strong};
    }
};

// Windows overlap, so sums may meet in the target. `Sum` is what a block of them is added up in.
template <class Sum, class Total>
void scatter(const Layout& layout, Range i, Range j, const Sum* table, Total* target, bool adds) {
    layout.each_run(i, j, [=](Integer place, Integer offset, Integer step, Integer n) {
        const Sum* const from = table + place;
        Total* const to = target + offset;
        Integer e = 0;
        if (adds && step == 1)
            for (; e + width <= n; e += width) accumulate(to + e, load(from + e));
        for (; e < n; ++e) to[e * step] = (adds ? to[e * step] : 0) + from[e];
    });
}

}  // namespace products

void multiply(Context& ctx, const Product& p, const Axis& along_i, const Axis& along_j, const Axis& along_k, Site site) {
    using namespace products;
    const Integer n = along_i.size(), m = along_j.size(), depth = along_k.size();
    if (n == 0 || m == 0 || (depth == 0 && p.adds)) return;
    const Layout c{{along_i, &Digit::c}, {along_j, &Digit::c}};
    Source a{p.a, {{along_i, &Digit::a}, {along_k, &Digit::a}}};
    Source b{p.b, {{along_j, &Digit::b}, {along_k, &Digit::b}}};
    const Totals even{(Float*)p.c.data, c.rows.strides[0], c.columns.strides[0], p.c.wide};
    if (c.is_matrix() && a.layout.is_matrix() && b.layout.is_matrix())
        return multiply(ctx, {even, a.block({0, n}, {0, depth}), b.block({0, m}, {0, depth}), n, m, depth, p.sign, p.adds}, site);

    char* const mark = ctx.stack.mark();
    constexpr Integer padding = 4 * width, room = (table_side + padding) * (table_depth + padding);
    a.table = ctx.stack.alloc<Float>(room, site), b.table = ctx.stack.alloc<Float>(room, site);
    double* const sums = ctx.stack.alloc<double>(room, site);
    const bool is_long = !is_double && depth > 32 * table_depth;  // see Note [Long sums]
    const bool is_direct = c.is_matrix() && !is_long;
    for (Range i{0}; (i.count = min(n - i.first, table_side)) > 0; i.first += table_side)
        for (Range j{0}; (j.count = min(m - j.first, table_side)) > 0; j.first += table_side) {
            const Range strides = c.table_strides(i, j);
            const Totals totals = is_direct ? even.from(i.first, j.first)
                                            : Totals{(Float*)sums, strides.first, strides.count, is_long};
            for (Range k{0}; k.first == 0 || k.first < depth; k.first += table_depth) {
                k.count = min(depth - k.first, table_depth);
                const bool adds = k.first > 0 || (is_direct && p.adds);
                multiply(ctx, {totals, a.block(i, k), b.block(j, k), i.count, j.count, k.count, p.sign, adds}, site);
            }
            auto from = [&](auto* table) {
                p.c.wide ? scatter(c, i, j, table, (double*)p.c.data, p.adds)
                         : scatter(c, i, j, table, (Float*)p.c.data, p.adds);
            };
            if (!is_direct) is_long ? from(sums) : from((Float*)sums);
        }
    ctx.stack.release(mark);
}

}  // namespace ks
