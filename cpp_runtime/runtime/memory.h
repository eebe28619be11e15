// Arenas, results and zero pages, within what the machine can give.
#pragma once

#include "machine.h"

namespace ks {

// Linux grants more memory than it has, and kills the process that uses it. So we ask first.
inline bool can_afford(Integer bytes) {
    Integer held = __atomic_load_n(&runtime->held_bytes, __ATOMIC_RELAXED);
    if (bytes < 64 * MB && held < 64 * MB) return true;
    Integer margin = memory_limit() / 8;
    if (bytes > memory_limit() - margin - held) return false;
    if (bytes < 64 * MB) return true;  // not worth reading files for
    Integer resident = number_in("/proc/self/status", "VmRSS: %ld", 0) * KB;
    Integer available = number_in("/proc/meminfo", "MemAvailable: %ld", unlimited / KB) * KB;
    return bytes < least(available - available / 8, memory_limit() - margin - resident);
}

void fail_to_allocate(Integer count, Integer size, Site site) {
    if (count < 0) fail(site, "size %ld is negative", count);
    fail(site, "out of memory: cannot allocate %.0f bytes", double(count) * double(size));
}

// The header of memory from malloc, just before its data, which starts a cache line.
struct Block {
    void* allocation;
    Integer bytes;
    Block* next;
    bool returned;

    char* data() { return (char*)(this + 1); }
    static Block* of(const void* data) { return (Block*)data - 1; }

    static Block* make(Integer bytes) noexcept {
        Integer padded = bytes + sizeof(Block) + 64;
        void* allocation = can_afford(bytes) ? malloc(padded) : nullptr;
        if (!allocation) return nullptr;
        platform::prefer_huge_pages(allocation, padded);
        atomic_add(runtime->held_bytes, bytes);
        Block* block = of((char*)((Address(allocation) + sizeof(Block) + 63) & -64ul));
        *block = {allocation, bytes, nullptr, false};
        return block;
    }

    void disown() { atomic_add(runtime->held_bytes, -bytes); }
    void destroy() { disown(), free(allocation); }
};

struct alignas(64) Arena::Chunk {
    Chunk *previous, *next;
    char* end;
    char* left_at;   // the cursor, when the arena moved on to the next chunk
    Integer offset;  // the bytes in use in the chunks before

    char* begin() { return (char*)(this + 1); }
    bool holds(char* mark) { return within(mark, begin(), end + 1); }
};

constexpr Integer first_chunk_bytes = 32 * KB;

inline Arena::Chunk* add_chunk(Arena& arena, Integer needed, Site site) {
    // The slack keeps a run of ever larger requests from adding a chunk each.
    Integer bytes = most(needed + needed / 4, least(arena.capacity, 256 * MB));
    bytes = (most(bytes, first_chunk_bytes) + 63) & -64l;
    if (needed > arena.allowance - arena.capacity) stop(over_budget, "the memory budget is spent");
    Block* block = Block::make(bytes + sizeof(Arena::Chunk));
    if (!block) fail_to_allocate(needed, 1, site);
    arena.capacity += bytes;
    auto* chunk = (Arena::Chunk*)block->data();
    *chunk = {arena.chunk, nullptr, chunk->begin() + bytes, nullptr, 0};
    return chunk;
}

void Arena::enter(Chunk* target) {
    chunk = target;
    begin = cursor = target->begin();
    end = target->end;
}

char* Arena::advance(Integer bytes, Site site) {
    do {
        if (!chunk->next) chunk->next = add_chunk(*this, bytes, site);
        chunk->left_at = cursor;
        chunk->next->offset = chunk->offset + (cursor - begin);
        enter(chunk->next);
    } while (bytes > end - begin);
    return begin;
}

void Arena::retreat(char* mark) {
    while (!chunk->holds(mark)) enter(chunk->previous);
}

Integer Arena::used_across_chunks(char* mark) const {
    Chunk* marked = chunk;
    while (!marked->holds(mark)) marked = marked->previous;
    return chunk->offset + (cursor - begin) - marked->offset - (mark - marked->begin());
}

bool Arena::found_across_chunks(char* mark, const void* p) const {
    if (within(p, begin, cursor)) return true;
    Chunk* earlier = chunk->previous;
    for (; !earlier->holds(mark); earlier = earlier->previous)
        if (within(p, earlier->begin(), earlier->left_at)) return true;
    return within(p, mark, earlier->left_at);
}

void Arena::rewind() {
    if (!chunk) chunk = add_chunk(*this, 0, nullptr);
    while (chunk->previous) chunk = chunk->previous;
    enter(chunk);
    allocated = 0;
}

void Arena::trim(Integer keep) {
    if (capacity <= keep) return;
    while (chunk->next) chunk = chunk->next;
    while (chunk && capacity > keep) {
        Chunk* last = chunk;
        capacity -= last->end - last->begin();
        if ((chunk = last->previous)) chunk->next = nullptr;
        Block::of(last)->destroy();
    }
}

inline Block* add_block(Context& ctx, Integer bytes, Site site) {
    if (bytes > ctx.heap.allowance) stop(over_budget, "the memory budget is spent");
    Block* block = Block::make(bytes);
    if (!block) fail_to_allocate(bytes, 1, site);
    ctx.heap.allocated += bytes;
    block->next = ctx.blocks;
    return ctx.blocks = block;
}

void* Context::result_bytes(Integer bytes, Site site) {
    // A tape may refer to a result, which its owner could change or free.
    if (call->request.keeps_tape) return heap.alloc<char>(bytes, site);
    return add_block(*this, bytes, site)->data();
}

const void* zero_bytes(Context& ctx, Integer bytes, Site site) {
    if (bytes > ctx.heap.allowance) stop(over_budget, "the memory budget is spent");
    ZeroPages& zeros = runtime->zeros;
    auto fits = [&](int count) {
        return count && bytes < zeros.regions[count - 1].end - zeros.regions[count - 1].begin;
    };
    int count = __atomic_load_n(&zeros.count, __ATOMIC_ACQUIRE);
    if (fits(count)) return zeros.regions[count - 1].begin;

    Locked locked;
    if (!fits(zeros.count)) {
        if (bytes < 0 || bytes > memory_limit()) fail_to_allocate(bytes, 1, site);
        Integer size = 16 * MB;
        while (size <= bytes) size *= 4;
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        char* begin = (char*)mmap(nullptr, size, PROT_READ, flags, -1, 0);
        if (begin == MAP_FAILED) fail_to_allocate(bytes, 1, site);
        platform::prefer_huge_pages(begin, size);
        zeros.regions[zeros.count] = {begin, begin + size};
        __atomic_store_n(&zeros.count, zeros.count + 1, __ATOMIC_RELEASE);
    }
    return zeros.regions[zeros.count - 1].begin;
}

// Idle contexts keep so much of their arenas, because fresh pages cost more than most kernels.
inline Integer room_in_pool() { return least(GB, memory_limit() / 8) - runtime->idle_bytes; }

inline Context* take_idle_context() {
    Locked locked;
    Context* ctx = runtime->idle_contexts;
    if (ctx) {
        runtime->idle_contexts = ctx->next_idle;
        runtime->idle_bytes -= ctx->stack.capacity + ctx->heap.capacity;
    }
    return ctx;
}

inline void make_idle(Context* ctx) {
    Locked locked;
    Integer room = room_in_pool();
    ctx->stack.trim(most(room, first_chunk_bytes));
    ctx->heap.trim(most(room - ctx->stack.capacity, first_chunk_bytes));
    runtime->idle_bytes += ctx->stack.capacity + ctx->heap.capacity;
    ctx->next_idle = runtime->idle_contexts;
    runtime->idle_contexts = ctx;
}

}  // namespace ks

extern "C" void ks_free(void* data) { free(ks::Block::of(data)->allocation); }

// The tape's pages go back to an idle context, where the next forward pass will find them.
extern "C" void ks_free_tape(void* pointer) {
    auto* tape = (ks::Arena*)pointer;
    if (ks::Context* ctx = ks::take_idle_context()) {
        ks::Arena smaller = ctx->heap;
        if (tape->capacity > smaller.capacity) ctx->heap = *tape, *tape = smaller;
        ks::make_idle(ctx);
    }
    tape->trim(0);
    free(tape);
}
