// What one thread of one call works with.
//
// A kernel parses only declarations and fast paths. Everything else is in `runtime.h`, which is
// compiled once and linked into every kernel.
#pragma once

#include "arena.h"

namespace ks {

struct Call;
struct Block;
struct Fiber;
struct Team;

// Read-only mappings, each much larger than the one before, that all kernels share.
struct ZeroPages {
    struct Region {
        const char *begin, *end;
    } regions[12];
    int count;
};

struct Context {
    Arena stack;  // temporaries, released at the end of each iteration
    Arena heap;   // what outlives an iteration: tapes, carried state, deferred sums
    int threads;

    // Every loop and recursion reports its work, so that the host is polled now and then.
    void spend(Integer work) {
        if (KS_UNLIKELY((fuel -= work) < 0)) refuel();
    }

    // Every recursive function starts with this.
    void descend(Site site) {
        if (KS_UNLIKELY(Address(__builtin_frame_address(0)) < stack_floor)) deepen(site);
    }

    // Memory that the caller takes over without a copy, if all of it is returned as one array.
    template <class T>
    T* alloc_result(Integer n, Site site) {
        return (T*)result_bytes(bytes_of<T>(n, site), site);
    }

    // The rest is the runtime's own.
    Integer fuel, fuel_given;
    Address stack_floor;
    const ZeroPages* zeros;
    Call* call;
    Team* team;  // if this context runs one part of a parallel loop
    int part;
    Block* blocks;  // from `alloc_result`
    Fiber* fiber;
    Context* next_idle;

    [[gnu::cold]] void refuel();
    [[gnu::cold]] void deepen(Site);
    void* result_bytes(Integer bytes, Site);
};

// Runs `work` where the host may be called, unless the host is exiting.
void run_in_host(Context&, void (*work)(void*), void* closure) noexcept;

const void* zero_bytes(Context&, Integer bytes, Site);

inline bool is_zero_bytes(const Context& ctx, const void* p) {
    for (int i = __atomic_load_n(&ctx.zeros->count, __ATOMIC_ACQUIRE); i--;)
        if (within(p, ctx.zeros->regions[i].begin, ctx.zeros->regions[i].end)) return true;
    return false;
}

}  // namespace ks
