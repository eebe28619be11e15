// Compiled once: see Note [Libraries] in ksc/backends/cpp/unit.py.
#pragma once

#include <algorithm>

#include "sorting_library.h"

namespace ks::library {

constexpr auto precedes = [](Keyed a, Keyed b) {
    return (a.key < b.key) | ((a.key == b.key) & (a.index < b.index));
};

void sort(Keyed* items, long count) { std::sort(items, items + count, precedes); }

void select(Keyed* items, long count, long rank) {
    Keyed *const next = items + rank + 1, *const end = items + count;
    std::nth_element(items, items + rank, end, precedes);
    if (next != end) std::iter_swap(next, std::min_element(next, end, precedes));
}

}  // namespace ks::library
