// Boxes: what a forward pass that was not inlined hands to its reverse pass.
//
// A box holds any leaves, each in whole words, after a tag that says which. The empty box is the
// zero, and the sum of two boxes is put off until it is opened, when their types are known.
#pragma once

#include "deferred.h"

namespace ks {

struct Box {
    Address tag;
};

struct BoxSum : Box {
    static constexpr Address sum_tag = 0;
    Bog earlier, later;
};

template <class T>
constexpr Address tag_of = same_type<T, Float>     ? 1
                           : same_type<T, Integer> ? 2
                           : same_type<T, Bool>    ? 3
                           : same_type<T, String>  ? 4
                           : same_type<T, Bog>     ? 5
                                                   : 6;
template <int D, class S>
inline constexpr Address tag_of<Array<D, S>> = 8 * D + tag_of<S>;

template <class... Ts>
constexpr Address tag_of_box() {
    Address tag = 0;
    ((tag = (tag + tag_of<Ts>) * 0x9e3779b97f4a7c15ul), ...);
    return tag | 1;
}

template <class T>
constexpr Integer words_of = (sizeof(T) + 7) / 8;

template <class... Ts>
inline Bog box(Context& ctx, Ts... fields) {
    Address* start = ctx.heap.alloc<Address>((1 + ... + words_of<Ts>), nullptr);
    Address* word = start;
    *word++ = tag_of_box<Ts...>();
    ((*(Ts*)word = fields, word += words_of<Ts>), ...);
    return Bog(start);
}

inline Bog plus(Context& ctx, Bog a, Bog b, Site site) {
    if (!a || !b) return a ? a : b;
    BoxSum* sum = ctx.heap.alloc<BoxSum>(1, site);
    *sum = {{BoxSum::sum_tag}, a, b};
    return sum;
}

template <class T>
inline T field(Bog opened, Integer word, T otherwise) {
    return opened ? *(const T*)((const Address*)opened + 1 + word) : otherwise;
}

template <class... Ts>
[[gnu::cold, gnu::noinline]] Bog open_sum(Context& ctx, Bog sum, Site site);

// Gives a box whose fields can be read, or the empty one.
template <class... Ts>
inline Bog open(Context& ctx, Bog box, Site site) {
    return KS_UNLIKELY(box && box->tag != tag_of_box<Ts...>()) ? open_sum<Ts...>(ctx, box, site) : box;
}

template <class... Ts>
Bog open_sum(Context& ctx, Bog sum, Site site) {
    if (sum->tag != BoxSum::sum_tag) fail(site, "this $Bog was made by another forward pass");
    constexpr Integer words = (1 + ... + words_of<Ts>);
    Address* total = ctx.heap.alloc<Address>(words, site);
    for (bool first = true; sum; first = false) {
        const BoxSum* node = sum->tag == BoxSum::sum_tag ? (const BoxSum*)sum : nullptr;
        const Address* term = (const Address*)open<Ts...>(ctx, node ? node->later : sum, site);
        Integer k = 1;
        if (first)
            __builtin_memcpy(total, term, words * sizeof(Address));
        else
            ((*(Ts*)(total + k) = plus(ctx, *(Ts*)(total + k), *(const Ts*)(term + k), site),
              k += words_of<Ts>),
             ...);
        sum = node ? node->earlier : nullptr;
    }
    return Bog(total);
}

}  // namespace ks
