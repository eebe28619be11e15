// Between the runtime's leaves and the tensors and tuples of knossos.h.
#pragma once

#include <cstring>

#include "../entry.h"
#include "knossos.h"

namespace ks::bridge {

using ks_foreign::allocator;
using ks_foreign::tensor;

template <int D, class S>
auto element(Context& ctx, Array<D, S> a, Integer i) {
    a = force(ctx, a, nullptr);
    if constexpr (D > 1)
        return row(ctx, a, i);
    else if constexpr (std::is_same_v<S, Unit>)
        return Unit{};
    else
        return ((const S*)a.data)[i];
}

template <int Rank, class T, class Make, class... Leaves>
void fill(Context& ctx, T*& next, const Integer* extents, Make& make, Leaves... leaves) {
    if constexpr (Rank == 0) {
        *next++ = make(leaves...);
    } else {
        ((leaves = force(ctx, leaves, nullptr)), ...);
        for (Integer i = 0; i < *extents; ++i)
            fill<Rank - 1>(ctx, next, extents + 1, make, element(ctx, leaves, i)...);
    }
}

// `make` takes one element of each leaf. A flat tensor of scalars is not copied.
template <int Rank, class T, class Make, class First, class... Rest>
tensor<Rank, T> to_tensor(Context& ctx, allocator* alloc, Make make, First first, Rest... rest) {
    tensor<Rank, T> made;
    std::copy(first.dim, first.dim + Rank, made.extents);
    first = force(ctx, first, nullptr);
    if constexpr (std::is_same_v<First, Array<Rank, T>>)
        if (first.kind == flat) return made.elements = (T*)first.data, made;
    T* next = made.elements = alloc->make<T>(made.num_elements());
    fill<Rank>(ctx, next, made.extents, make, first, rest...);
    return made;
}

// One leaf of a tensor, in the heap. `pick` gives that leaf of an element.
template <int D, class S, std::size_t Rank, class T, class Pick>
Array<D, S> to_array(Context& ctx, const tensor<Rank, T>& t, Pick pick) {
    Array<D, S> made{};
    std::copy(t.extents, t.extents + Rank, made.dim);
    Integer count = t.num_elements();
    if constexpr (D == Rank) {
        S* scalars = ctx.heap.alloc<S>(count, nullptr);
        for (Integer i = 0; i < count; ++i) scalars[i] = pick(t.elements[i]);
        made.data = scalars, made.kind = flat;
    } else {
        auto* parts = ctx.heap.alloc<Array<D - 1, S>>(made.dim[0], nullptr);
        for (Integer i = 0; i < made.dim[0]; ++i) {
            if constexpr (Rank == 1)
                parts[i] = pick(t[i]);
            else
                parts[i] = to_array<D - 1, S>(ctx, t[i], pick);
        }
        made.data = parts, made.kind = rows;
    }
    return made;
}

inline String to_string(Context& ctx, const std::string& text) {
    char* data = ctx.heap.alloc<char>(text.size(), nullptr);
    return {data, Integer(text.copy(data, text.size()))};
}

// Runs a user's code. The runtime's own errors pass through.
template <class Work>
void guard(Site site, const char* what, Work work) {
    try {
        work();
    } catch (const std::bad_alloc&) {
        fail(site, "%s: out of memory", what);
    } catch (const std::exception& error) {
        fail(site, "%s: %s", what, error.what());
    } catch (const char* message) {
        fail(site, "%s: %s", what, message);
    }
}

}  // namespace ks::bridge
