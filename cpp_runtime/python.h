// The primitives of prelude/python.ks.
#pragma once

#include "context.h"

namespace ks {

inline Integer unless_overflow(bool overflow, const Integer& result, Site site) {
    if (KS_UNLIKELY(overflow)) fail(site, "an integer has outgrown 64 bits");
    return result;
}

inline Integer checked_add(Integer a, Integer b, Site site) {
    Integer result;
    return unless_overflow(__builtin_add_overflow(a, b, &result), result, site);
}

inline Integer checked_sub(Integer a, Integer b, Site site) {
    Integer result;
    return unless_overflow(__builtin_sub_overflow(a, b, &result), result, site);
}

inline Integer checked_mul(Integer a, Integer b, Site site) {
    Integer result;
    return unless_overflow(__builtin_mul_overflow(a, b, &result), result, site);
}

void print_shortest(Context&, double, Bool is_single);
void print_as(Context&, String conversion, double, Site);
void print_as(Context&, String conversion, Integer, Site);
inline void print_as(Context& ctx, String conversion, float x, Site site) {
    print_as(ctx, conversion, double(x), site);
}

}  // namespace ks
