// Sums of arrays that are not worked out until their elements are wanted.
//
// Where a program only aliases an array, its cotangent must cost O(1) too. So a one-hot array or a
// sum is a node, and `add_to` walks the nodes. A tree is worked out as soon as it has more nodes than
// the array has rows, or holds two whole arrays: by then it has taken as long to build as it
// takes to work out, and no walk is ever longer than the array.
#pragma once

#include "array.h"
#include "lanes_memory.h"

namespace ks {

struct Box;
using Bog = const Box*;
inline Bog plus(Context&, Bog, Bog, Site);
inline Float plus(Context&, Float a, Float b, Site) { return a + b; }
inline Integer plus(Context&, Integer a, Integer b, Site) { return a + b; }

// Other scalars are never summed, but they may be copied by adding them to zero.
template <class S>
inline S plus(Context&, S, S b, Site) {
    return b;
}

template <int D, class S>
struct RowOf {
    using Type = Array<D - 1, S>;
};
template <class S>
struct RowOf<1, S> {
    using Type = S;
};

template <int D, class S>
struct Deferred {
    Array<D, S> zero;
    Integer nodes;  // 0 for a one-hot
    bool holds_whole_array;
    union {
        struct {
            Integer index;
            typename RowOf<D, S>::Type row;
        } hot;
        struct {
            Array<D, S> small, large;
        } sum;
    };
};

// Calls `hot(index, row)` for each one-hot of a tree, and `whole(array)` for any other term.
template <int D, class S, class Hot, class Whole>
void each_term(Array<D, S> a, Hot& hot, Whole& whole) {
    while (a.kind == deferred) {
        const auto* node = (const Deferred<D, S>*)a.data;
        if (!node->nodes) return hot(node->hot.index, node->hot.row);
        each_term(node->sum.small, hot, whole);  // so the recursion is only log(nodes) deep
        a = node->sum.large;
    }
    whole(a);
}

// The two types differ only if one of them is wide.
template <class T, class S>
inline void add_element(Context& ctx, T& total, S term, Site site) {
    if constexpr (is_wide<T> || is_wide<S>)
        total += term;
    else
        total = plus(ctx, total, term, site);
}

template <class T, class S>
inline void add_elements(Context& ctx, T* target, const S* source, Integer count, Site site) {
    Integer i = 0;
    if constexpr (same_type<S, Float>)
        for (; i + width <= count; i += width) accumulate(target + i, load(source + i));
    if constexpr (!same_type<S, Unit>)
        for (; i < count; ++i) add_element(ctx, target[i], source[i], site);
    ctx.spend(count);
}

// The target is flat or has rows, at every level.
template <int D, class T, class S>
[[gnu::noinline]] void add_to(Context& ctx, const Array<D, T>& target, const Array<D, S>& a,
                              Site site) {
    check_same_size(target.dim[0], a.dim[0], site);
    auto hot = [&](Integer index, auto value) {
        ctx.spend(1);
        if constexpr (D > 1)
            add_to(ctx, row(ctx, target, index), value, site);
        else
            add_element(ctx, data(target)[index], value, site);
    };
    auto whole = [&](const Array<D, S>& term) {
        bool both_flat = term.kind == flat && target.kind == flat;
        for (int axis = 1; both_flat && axis < D && term.dim[axis - 1]; ++axis)
            check_same_size(target.dim[axis], term.dim[axis], site);
        if (is_zero(ctx, term)) return;
        if (both_flat) return add_elements(ctx, data(target), data(term), volume(term, site), site);
        if constexpr (D > 1)
            for (Integer i = 0; i < term.dim[0]; ++i) hot(i, row(ctx, term, i));
    };
    each_term(a, hot, whole);
}

template <int D, class S>
[[gnu::noinline]] Array<D, S> summed_flat(Context& ctx, const Array<D, S>& a, Site site) {
    Array<D, S> total = writable_zeros<S, D>(ctx, a, site);
    add_to(ctx, total, a, site);
    ctx.spend(a.dim[0]);
    return total;
}

template <int D, class S>
Array<D, S> plus(Context&, Array<D, S>, Array<D, S>, Site);

// One level is worked out. The rows may be deferred in their turn.
template <int D, class S>
[[gnu::noinline]] Array<D, S> summed_rows(Context& ctx, Array<D, S> a, Site site) {
    auto* handles = ctx.heap.alloc<Array<D - 1, S>>(a.dim[0], site);
    for (Integer i = 0; i < a.dim[0]; ++i) handles[i] = row(ctx, *(Array<D, S>*)a.data, i);
    auto hot = [&](Integer i, Array<D - 1, S> value) {
        handles[i] = plus(ctx, handles[i], value, site);
    };
    auto whole = [&](const Array<D, S>& term) {
        for (Integer i = 0; i < term.dim[0]; ++i) hot(i, row(ctx, term, i));
    };
    each_term(a, hot, whole);
    ctx.spend(a.dim[0]);
    a.data = handles, a.kind = rows;
    return a;
}

template <int D, class S>
inline Array<D, S> force(Context& ctx, const Array<D, S>& a, Site site) {
    if (!KS_UNLIKELY(a.kind == deferred)) return a;
    if constexpr (D > 1)
        return by_fields(summed_rows(ctx, by_fields(a), site));
    else
        return by_fields(summed_flat(ctx, by_fields(a), site));
}

// For an array whose type says that it is rectangular.
template <int D, class S>
inline Array<D, S> flatten(Context& ctx, const Array<D, S>& a, Site site) {
    return KS_UNLIKELY(a.kind != flat) ? by_fields(summed_flat(ctx, by_fields(a), site)) : a;
}

// `with_extents` at every level. The ranks are those of the type's tensors, outermost first.
template <int rank, int... inner, int D, class S>
[[gnu::noinline]] Array<D, S> with_all_extents(Context& ctx, Array<D, S> a, Site site) {
    a = with_extents<rank>(a);
    if constexpr (sizeof...(inner) > 0)
        if (a.kind != flat) {
            a = force(ctx, a, site);
            auto* handles = ctx.heap.alloc<Array<D - 1, S>>(a.dim[0], site);
            for (Integer i = 0; i < a.dim[0]; ++i)
                if constexpr (rank > 1)
                    handles[i] = with_all_extents<rank - 1, inner...>(ctx, row(ctx, a, i), site);
                else
                    handles[i] = with_all_extents<inner...>(ctx, row(ctx, a, i), site);
            a.data = handles, a.kind = rows;
        }
    return a;
}

template <int D, class S, class Row>
inline Array<D, S> onehot(Context& ctx, Array<D, S> like, Integer index, Row value, Site site) {
    check_index(index, like.dim[0], site);
    auto* node = ctx.heap.alloc<Deferred<D, S>>(1, site);
    node->zero = is_zero(ctx, like) ? like : zero_like<S>(ctx, like, site);
    node->nodes = 0, node->holds_whole_array = false;
    node->hot = {index, value};
    like.data = node, like.kind = deferred;
    return like;
}

template <int D, class S>
[[gnu::noinline]] Array<D, S> plus(Context& ctx, Array<D, S> a, Array<D, S> b, Site site) {
    check_same_size(a.dim[0], b.dim[0], site);
    for (int axis = 1; axis < D; ++axis) {
        // An operand that may be ragged learns its extents from one that is not.
        if (!a.dim[axis] && (a.kind != flat || !a.dim[0])) a.dim[axis] = b.dim[axis];
        if (!b.dim[axis] && (b.kind != flat || !b.dim[0])) b.dim[axis] = a.dim[axis];
        if (a.dim[axis - 1] && a.kind == flat && b.kind == flat)
            check_same_size(a.dim[axis], b.dim[axis], site);
    }
    if (is_zero(ctx, a)) return b;
    if (is_zero(ctx, b)) return a;
    if (a.kind == flat && b.kind == flat) {
        Array<D, S> total = summed_flat(ctx, a, site);
        add_to(ctx, total, b, site);
        return total;
    }
    using Node = Deferred<D, S>;
    auto nodes = [](const Array<D, S>& x) { return x.kind == deferred ? ((Node*)x.data)->nodes : 0; };
    auto is_whole = [](const Array<D, S>& x) {
        return x.kind != deferred || ((Node*)x.data)->holds_whole_array;
    };
    auto* node = ctx.heap.alloc<Node>(1, site);
    node->zero = b.kind == deferred ? ((Node*)b.data)->zero : zero_like<S>(ctx, a, site);
    node->nodes = nodes(a) + nodes(b) + 1;
    node->holds_whole_array = is_whole(a) || is_whole(b);
    node->sum = {a, b};
    if (nodes(a) > nodes(b)) node->sum = {b, a};
    bool is_due = node->nodes > a.dim[0] || (is_whole(a) && is_whole(b));
    a.data = node, a.kind = deferred;
    return is_due ? force(ctx, a, site) : a;
}

}  // namespace ks
