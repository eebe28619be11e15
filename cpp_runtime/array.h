// The handle of an array: one leaf of a tensor, nested or not.
//
// Generated code works on pointers and sizes wherever it knows that an array is flat. Handles are
// for passing arrays about, and for arrays that may be ragged or deferred.
#pragma once

#include "checks.h"
#include "context.h"

namespace ks {

enum Kind : Integer {
    flat,       // `data` points to the scalars, in row-major order
    rows,       // `data` points to dim[0] handles
    zero_rows,  // all zeros, shaped like the dim[0] handles that `data` points to
    deferred,   // `data` points to a Deferred: see deferred.h
};

// An extent that may differ from row to row is given as 0.
template <int D, class S>
struct Array {
    void* data;
    Integer dim[D];
    Kind kind;
};

// A copy that can stay in registers. A handle that is copied whole, or whose address a rare path
// takes, goes through memory, where a wide load waits for the narrow stores before it.
template <int D, class S>
[[gnu::always_inline]] inline Array<D, S> by_fields(const Array<D, S>& a) {
    Array<D, S> copy{a.data, {}, a.kind};
    for (int axis = 0; axis < D; ++axis) copy.dim[axis] = a.dim[axis];
    return copy;
}

template <class A, class B>
constexpr bool same_type = false;
template <class A>
inline constexpr bool same_type<A, A> = true;

template <int D, class S>
inline S* data(const Array<D, S>& a) {
    return (S*)a.data;
}

template <int D, class S>
inline Integer volume(const Array<D, S>& a, Site site) {
    Integer count = a.dim[0];
    for (int axis = 1; axis < D; ++axis) count = volume(site, count, a.dim[axis]);
    return count;
}

template <int D, class S, class... Extents>
inline Array<D, S> view(S* data, Extents... extents) {
    return {data, {extents...}, flat};
}

template <int D, class S, class... Extents>
inline Array<D + 1, S> of_rows(Array<D, S>* handles, Extents... extents) {
    return {handles, {extents...}, rows};
}

// Zeros cost nothing: they are read from pages that are never written.
template <int D, class S>
inline Array<D, S> zeroed(Context& ctx, Array<D, S> a, Site site) {
    Integer count = same_type<S, Unit> ? 0 : volume(a, site);
    a.data = count ? (void*)zero_bytes(ctx, bytes_of<S>(count, site), site) : nullptr;
    return a;
}

template <class S, class... Extents>
inline auto zeros(Context& ctx, Site site, Extents... extents) {
    return zeroed(ctx, Array<sizeof...(Extents), S>{nullptr, {extents...}, flat}, site);
}

template <class S, int D, class T>
inline Array<D, S> zero_like(Context& ctx, Array<D, T> a, Site site) {
    if (a.kind == deferred) a = *(Array<D, T>*)a.data;  // a Deferred starts with its shape
    Array<D, S> zero{a.data, {}, a.kind == flat ? flat : zero_rows};
    for (int axis = 0; axis < D; ++axis) zero.dim[axis] = a.dim[axis];
    return a.kind == flat ? zeroed(ctx, zero, site) : zero;
}

template <int D, class S>
inline bool is_zero(const Context& ctx, const Array<D, S>& a) {
    return a.kind == zero_rows || (a.kind == flat && (!a.data || is_zero_bytes(ctx, a.data)));
}

// The array must not be deferred, but its row may be.
template <int D, class S>
[[gnu::always_inline]] inline Array<D - 1, S> row(Context& ctx, const Array<D, S>& a,
                                                  Integer index) {
    if (a.kind != flat) {
        Array<D - 1, S> found = by_fields(((Array<D - 1, S>*)a.data)[index]);
        return a.kind == rows ? found : by_fields(zero_like<S>(ctx, by_fields(found), nullptr));
    }
    Array<D - 1, S> found{a.data, {}, flat};
    for (int axis = 1; axis < D; ++axis) index *= found.dim[axis - 1] = a.dim[axis];
    if (!same_type<S, Unit> && a.data) found.data = data(a) + index;
    return found;
}

// The same array, with the extents of its first `rank` axes, along which it must be rectangular.
// A sum is as regular as its most regular term, so its rows may come from one that had no extents.
template <int rank, int D, class S>
inline Array<D, S> with_extents(Array<D, S> a) {
    if constexpr (rank > 1)
        if (KS_UNLIKELY(!a.dim[rank - 1] && a.kind != flat && a.dim[0])) {
            Array<D, S> shape = a.kind == deferred ? *(Array<D, S>*)a.data : a;
            if (shape.kind != flat) {
                auto first = with_extents<rank - 1>(*(Array<D - 1, S>*)shape.data);
                for (int axis = 1; axis < rank; ++axis) shape.dim[axis] = first.dim[axis - 1];
            }
            for (int axis = 1; axis < rank; ++axis) a.dim[axis] = shape.dim[axis];
        }
    return a;
}

template <class S>
inline S* cleared(S* data, Integer count) {
    if (count) __builtin_memset((void*)data, 0, count * sizeof(S));
    return data;
}

// Zeros on the heap, shaped like an array, that can be added to. The type's innermost tensors have
// this rank, and they are made flat however the array holds them.
template <class S, int rank, int D, class T>
[[gnu::noinline]] Array<D, S> writable_zeros(Context& ctx, Array<D, T> a, Site site) {
    if constexpr (D == rank)
        a = with_extents<D>(a);
    else if (a.kind == deferred)
        a = *(Array<D, T>*)a.data;
    Array<D, S> zero{nullptr, {}, flat};
    for (int axis = 0; axis < D; ++axis) zero.dim[axis] = a.dim[axis];
    if constexpr (D > rank)
        if (a.kind != flat) {
            auto* handles = ctx.heap.alloc<Array<D - 1, S>>(a.dim[0], site);
            for (Integer i = 0; i < a.dim[0]; ++i)
                handles[i] = writable_zeros<S, rank>(ctx, ((Array<D - 1, T>*)a.data)[i], site);
            zero.data = handles, zero.kind = rows;
            return zero;
        }
    Integer count = same_type<S, Unit> ? 0 : volume(zero, site);
    zero.data = cleared(ctx.heap.alloc<S>(count, site), count);
    return zero;
}

}  // namespace ks
