// Garbage collection for a loop that carries arrays on the heap.
//
// Once the heap has doubled since the last collection, the carried arrays are moved to the stack,
// the heap is released, and they are moved back. So a long loop needs a few times its state.
#pragma once

#include "array.h"

namespace ks {

struct Collector {
    char* mark;
    Integer limit = slack;
    static constexpr Integer slack = 1 << 18, unmovable = 1l << 56;

    template <class... Arrays>
    void keep(Context& ctx, Arrays&... arrays) {
        if (KS_UNLIKELY(ctx.heap.used_since(mark) > limit)) collect(ctx, arrays...);
    }

   private:
    template <class... Arrays>
    [[gnu::noinline]] void collect(Context& ctx, Arrays&... arrays) {
        if ((live_bytes(ctx.heap, arrays) + ...) < limit) {
            char* spare = ctx.stack.mark();
            (move(arrays, ctx.heap, mark, ctx.stack), ...);
            ctx.heap.release(mark);
            (move(arrays, ctx.stack, spare, ctx.heap), ...);
            ctx.stack.release(spare);
        }
        limit = 2 * ctx.heap.used_since(mark) + slack;
    }

    // Rows that share memory count each time, since they would be copied each time. An old list of
    // rows stays where it is, but an update may have put new rows in it.
    template <int D, class S>
    Integer live_bytes(const Arena& heap, const Array<D, S>& a) const {
        if (a.kind != rows && !heap.allocated_since(mark, a.data)) return 0;
        if (a.kind == flat) return volume(a, nullptr) * sizeof(S);
        if (a.kind != rows) return unmovable;
        Integer bytes = 0;
        if constexpr (D > 1)
            for (Integer i = 0; i < a.dim[0] && bytes < limit; ++i)
                bytes += sizeof a + live_bytes(heap, ((Array<D - 1, S>*)a.data)[i]);
        return bytes;
    }

    template <int D, class S>
    static void move(Array<D, S>& a, const Arena& from, char* since, Arena& to) {
        if (from.allocated_since(since, a.data) && !(same_type<S, Unit> && a.kind == flat)) {
            Integer bytes = a.kind == flat ? volume(a, nullptr) * sizeof(S)
                                           : a.dim[0] * (sizeof a - sizeof(Integer));
            a.data = __builtin_memcpy(to.alloc<char>(bytes, nullptr), a.data, bytes);
        }
        if constexpr (D > 1)
            for (Integer i = 0; a.kind == rows && i < a.dim[0]; ++i)
                move(((Array<D - 1, S>*)a.data)[i], from, since, to);
    }
};

// A tape whose length is not known beforehand, with room for one more. Its room doubles as it fills.
template <class T>
inline T* grow(Context& ctx, T* tape, Integer size, Site site) {
    if (!KS_UNLIKELY(size < 64 ? size == 0 : (size & (size - 1)) == 0)) return tape;
    T* larger = ctx.heap.alloc<T>(size ? 2 * size : 64, site);
    if (size) __builtin_memcpy((void*)larger, tape, size * sizeof(T));
    return larger;
}

}  // namespace ks
