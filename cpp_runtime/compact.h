// Calls that stand for the commonest code, where that need only be small: see Note [Compact code].
#pragma once

#include "checks.h"
#include "context.h"
#include "lanes_memory.h"

namespace ks {

template <class T, class... Extents>
[[gnu::noinline]] T* allocate(Arena& arena, Site site, Extents... extents) {
    return arena.alloc<T>(volume(site, extents...), site);
}

// Only the last step needs a mask.
template <class Step>
KS_INLINE void along_run(Context& ctx, Integer count, Step step) {
    ctx.spend(count + 1);
    Integer i = 0;
    for (; i + width < count; i += width) step(i);
    if (i < count) step(i, first_lanes(count - i));
}

template <class S>
[[gnu::noinline]] void fill_run(Context& ctx, S* to, S value, Integer count) {
    along_run(ctx, count, [&](Integer i, auto... mask) { store(to + i, splat(value), mask...); });
}

template <class S>
[[gnu::noinline]] void copy_run(Context& ctx, S* to, const S* from, Integer count) {
    along_run(ctx, count, [&](Integer i, auto... mask) {
        store(to + i, load(from + i, mask...), mask...);
    });
}

template <class S>
[[gnu::noinline]] void add_run(Context& ctx, S* to, const S* from, Integer count) {
    along_run(ctx, count, [&](Integer i, auto... mask) {
        accumulate(to + i, load(from + i, mask...), mask...);
    });
}

}  // namespace ks
