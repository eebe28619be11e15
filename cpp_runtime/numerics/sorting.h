// The order of a vector's elements: see sorting.ks.
#pragma once

#include "arrays.h"
#include "sorting_library.h"

namespace ks {

// Integers that are ordered as the numbers are. The two zeros tie, and NaN comes last.
inline Integer sorting_key(Integer n) { return n; }
inline Integer sorting_key(double x) {
    Integer bits;
    __builtin_memcpy(&bits, &x, sizeof bits);
    return x != x ? __LONG_MAX__ : bits < 0 ? -(bits & __LONG_MAX__) : bits;
}

template <class S>
library::Keyed* keyed(Scratch& scratch, const Array<1, S>& v) {
    auto* const items = scratch.alloc<library::Keyed>(v.dim[0]);
    scratch.ctx.spend(v.dim[0]);
    for (Integer i = 0; i < v.dim[0]; ++i) items[i] = {sorting_key(data(v)[i]), i};
    return items;
}

template <class S>
[[gnu::noinline]] Array<1, Integer> order_of(Context& ctx, const Array<1, S>& v, Site site) {
    const auto order = new_array<Integer>(ctx, site, v.dim[0]);
    Scratch scratch{ctx, site};
    library::Keyed* const items = keyed(scratch, v);
    library::sort(items, v.dim[0]);
    for (Integer i = 0; i < v.dim[0]; ++i) data(order)[i] = items[i].index;
    return order;
}

[[gnu::noinline]] inline Array<1, Integer> neighbours_in_order(Context& ctx, const Vector& v,
                                                               Integer rank, Site site) {
    check_index(rank, v.dim[0], site);
    const auto found = new_array<Integer>(ctx, site, 2);
    Scratch scratch{ctx, site};
    library::Keyed* const items = keyed(scratch, v);
    library::select(items, v.dim[0], rank);
    data(found)[0] = items[rank].index, data(found)[1] = items[min(rank + 1, v.dim[0] - 1)].index;
    return found;
}

// For each of so many keys, how many elements of a sorted vector come before it. The searches take
// each step together, so that their loads overlap.
template <int count, class S, class F>
inline void search(Integer* found, const Array<1, S>& v, const S* keys, F is_before) {
    Integer low[count] = {};
    for (Integer places = v.dim[0] + 1, half; (half = places / 2); places -= half)
#pragma GCC unroll 16
        for (int k = 0; k < count; ++k) low[k] += half & -Integer(is_before(data(v)[low[k] + half - 1], keys[k]));
    copied(found, low, count);
}

template <class S>
[[gnu::noinline]] Array<1, Integer> ranks(Context& ctx, const Array<1, S>& v, const Array<1, S>& keys,
                                          bool after_equals, Site site) {
    constexpr int together = 12;
    const auto found = new_array<Integer>(ctx, site, keys.dim[0]);
    auto search_all = [&](auto is_before) {
        Integer i = 0;
        for (; i + together <= keys.dim[0]; i += together)
            ctx.spend(16 * together), search<together>(data(found) + i, v, data(keys) + i, is_before);
        for (; i < keys.dim[0]; ++i) search<1>(data(found) + i, v, data(keys) + i, is_before);
    };
    after_equals ? search_all([](S y, S x) { return y <= x; }) : search_all([](S y, S x) { return y < x; });
    for (Integer i = 0; i < keys.dim[0]; ++i)
        if (data(keys)[i] != data(keys)[i])
            search<1>(data(found) + i, v, data(keys) + i, [&](S y, S) { return after_equals || y == y; });
    return found;
}

}  // namespace ks
