// Ragged arrays that are updated in place. No two of their rows share memory.
#pragma once

#include "deferred.h"

namespace ks {

// A copy on the heap. The ranks are those of the type's tensors, outermost first. The innermost
// are flat, and every other level has a list of rows, so that any row can be replaced.
template <int rank, int... inner, int D, class S>
[[gnu::noinline]] Array<D, S> owned(Context& ctx, Array<D, S> a, Site site) {
    a = with_extents<rank>(a);
    if constexpr (D == rank) {
        a = flatten(ctx, a, site);
        Integer count = same_type<S, Unit> ? 0 : volume(a, site);
        S* copy = ctx.heap.alloc<S>(count, site);
        if (count) __builtin_memcpy((void*)copy, a.data, count * sizeof(S));
        a.data = copy;
        ctx.spend(count);
    } else {
        a = force(ctx, a, site);
        auto* handles = ctx.heap.alloc<Array<D - 1, S>>(a.dim[0], site);
        for (Integer i = 0; i < a.dim[0]; ++i)
            if constexpr (rank > 1)
                handles[i] = owned<rank - 1, inner...>(ctx, row(ctx, a, i), site);
            else
                handles[i] = owned<inner...>(ctx, row(ctx, a, i), site);
        for (int axis = rank; axis < D; ++axis) a.dim[axis] = 0;
        a.data = handles, a.kind = rows;
    }
    return a;
}

template <int D, class S>
inline void set_row(const Array<D, S>& a, Integer index, const Array<D - 1, S>& row) {
    ((Array<D - 1, S>*)a.data)[index] = row;
}

}  // namespace ks
