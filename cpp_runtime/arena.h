// Scalars, errors, and the bump allocator in which kernels keep their temporaries.
#pragma once

#ifndef KS_FLOAT
#define KS_FLOAT double
#endif

#define KS_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

namespace ks {

using Float = KS_FLOAT;
using Integer = long;
using Bool = bool;
using Address = unsigned long;
using Site = const char*;  // "file:line:column", or null

struct Unit {};

struct String {
    const char* data;
    Integer size;
};

inline bool operator==(String a, String b) {
    return a.size == b.size && (a.size == 0 || __builtin_memcmp(a.data, b.data, a.size) == 0);
}
inline bool operator!=(String a, String b) { return !(a == b); }

// Ends the call with the message "SITE: ...". The format is printf's.
[[noreturn, gnu::cold]] void fail(Site, const char* format, ...);
[[noreturn, gnu::cold]] void fail_to_allocate(Integer count, Integer size, Site);

// The size of n Ts. It is small enough to add to an address.
template <class T>
inline Integer bytes_of(Integer n, Site site) {
    if (KS_UNLIKELY(Address(n) > (1ul << 56) / sizeof(T))) fail_to_allocate(n, sizeof(T), site);
    return n * Integer(sizeof(T));
}

inline bool within(const void* p, const void* begin, const void* end) {
    return Address(p) - Address(begin) < Address(end) - Address(begin);
}

// A list of chunks, filled in order. Memory that is released keeps its contents until it is
// allocated again.
struct Arena {
    struct Chunk;

    char *begin, *cursor, *end;  // of the current chunk; `end` is a multiple of 64
    Chunk* chunk;
    Integer capacity;   // of all chunks
    Integer allowance;  // the most that `capacity` may grow to
    Integer allocated;  // by this call, released or not

    // Aligned to 16 bytes, and to a cache line if it holds vectors or fills several.
    template <class T>
    T* alloc(Integer n, Site site) {
        Integer bytes = (bytes_of<T>(n, site) + 15) & -16l;
        const bool by_line = alignof(T) > 16 || bytes >= 256;
        char* start = by_line ? (char*)((Address(cursor) + 63) & -64ul) : cursor;
        if (KS_UNLIKELY(bytes > end - start)) start = advance(bytes, site);
        cursor = start + bytes;
        allocated += bytes;
        return (T*)start;
    }

    char* mark() const { return cursor; }

    void release(char* mark) {
        if (KS_UNLIKELY(!is_current(mark))) retreat(mark);
        cursor = mark;
    }

    Integer used_since(char* mark) const {
        return KS_UNLIKELY(!is_current(mark)) ? used_across_chunks(mark) : cursor - mark;
    }

    bool allocated_since(char* mark, const void* p) const {
        return KS_UNLIKELY(!is_current(mark)) ? found_across_chunks(mark, p)
                                              : within(p, mark, cursor);
    }

    void rewind();            // releases everything, and makes sure that there is a first chunk
    void trim(Integer keep);  // frees the chunks beyond so many bytes; `rewind` must follow

   private:
    bool is_current(char* mark) const { return within(mark, begin, end + 1); }
    void enter(Chunk*);
    char* advance(Integer bytes, Site);
    void retreat(char* mark);
    Integer used_across_chunks(char* mark) const;
    bool found_across_chunks(char* mark, const void* p) const;
};

}  // namespace ks
