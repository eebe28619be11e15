// The run-time checks. Each is a comparison inline, with its message out of line.
#pragma once

#include "arena.h"

namespace ks {

// A loop that an index check has been moved out of. Its count is positive.
struct Sweep {
    Integer step, count;
};

inline void check_index(Integer index, Integer size, Site site) {
    if (KS_UNLIKELY(Address(index) >= Address(size)))
        fail(site, "index %ld is out of range for size %ld", index, size);
}

// Follows the sweeps that go one way, and names the first index that they take out of range.
[[gnu::cold, gnu::noinline]] inline void check_sweeps(Integer start, Integer size, Site site,
                                                      const Sweep* sweeps, int count) {
    check_index(start, size, site);
    for (int direction = -1; direction <= 1; direction += 2) {
        Integer index = start;
        for (const Sweep* sweep = sweeps; sweep != sweeps + count; ++sweep) {
            if (direction < 0 ? sweep->step >= 0 : sweep->step <= 0) continue;
            Integer room = direction < 0 ? -index / sweep->step : (size - 1 - index) / sweep->step;
            index += sweep->step * (sweep->count - 1 > room ? room + 1 : sweep->count - 1);
            check_index(index, size, site);
        }
    }
}

template <class... More>
inline void check_index(Integer start, Integer size, Site site, Sweep first, More... more) {
    const Sweep sweeps[] = {first, more...};
    Integer lowest = start, highest = start;
    bool overflow = false;
#pragma GCC unroll 8
    for (Sweep sweep : sweeps) {
        Integer reach;
        overflow |= __builtin_mul_overflow(sweep.step, sweep.count - 1, &reach);
        overflow |= sweep.step < 0 ? __builtin_add_overflow(lowest, reach, &lowest)
                                   : __builtin_add_overflow(highest, reach, &highest);
    }
    if (KS_UNLIKELY(overflow || lowest < 0 || highest >= size)) {
        const Sweep copies[] = {first, more...};  // so that the fast path keeps nothing in memory
        check_sweeps(start, size, site, copies, 1 + sizeof...(More));
    }
}

inline void check_extent(Integer size, Site site) {
    if (KS_UNLIKELY(size < 0)) fail(site, "size %ld is negative", size);
}

inline void check_same_size(Integer a, Integer b, Site site) {
    if (KS_UNLIKELY(a != b)) fail(site, "sizes %ld and %ld differ", a, b);
}

// The message's first and second {} stand for a and b.
[[noreturn, gnu::cold, gnu::noinline]] inline void fail_requirement(String message, Integer a,
                                                                    Integer b, Site site) {
    const char *text = message.data, *end = text + message.size, *holes[2] = {end, end};
    int found = 0;
    for (const char* p = text; p + 1 < end && found < 2; ++p)
        if (p[0] == '{' && p[1] == '}') holes[found++] = p;
    int first = int(holes[0] - text);
    if (found == 0) fail(site, "%.*s", first, text);
    int second = int(holes[1] - holes[0] - 2);
    if (found == 1) fail(site, "%.*s%ld%.*s", first, text, a, second, holes[0] + 2);
    fail(site, "%.*s%ld%.*s%ld%.*s", first, text, a, second, holes[0] + 2, b,
         int(end - holes[1] - 2), holes[1] + 2);
}

inline void require(Bool holds, String message, Integer a, Integer b, Site site) {
    if (KS_UNLIKELY(!holds)) fail_requirement(message, a, b, site);
}

// The least Integer divided by -1 wraps, where the processor would trap.
inline Integer divide(Integer a, Integer b, Site site) {
    if (KS_UNLIKELY(b == 0)) fail(site, "integer division by zero");
    return b == -1 ? Integer(-Address(a)) : a / b;
}

inline Integer modulo(Integer a, Integer b, Site site) { return a - divide(a, b, site) * b; }

// How many elements an array has.
inline Integer volume(Site, Integer extent) { return extent; }

template <class... More>
inline Integer volume(Site site, Integer first, Integer second, More... more) {
    Integer product;
    if (KS_UNLIKELY(__builtin_mul_overflow(first, volume(site, second, more...), &product)))
        fail(site, "out of memory: an array has more elements than an Integer can count");
    return product;
}

}  // namespace ks
