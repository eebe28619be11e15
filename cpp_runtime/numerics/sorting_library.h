// What sorting_definitions.h takes from the standard library.
#pragma once

namespace ks::library {

// Equal keys are ordered by their indices, so every sort is stable.
struct Keyed {
    long key, index;
};

void sort(Keyed* items, long count);

// Puts in their places the item of this rank, and the next if there is one.
void select(Keyed* items, long count, long rank);

}  // namespace ks::library
