// The primitives of prelude/python.ks.
#pragma once

#include "context.h"
#include "lanes.h"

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

inline Integer table_integer(String table, Integer i, Site site) {
    if (KS_UNLIKELY(i < 0 || i >= table.size / 16)) fail(site, "this is past the end of a table");
    unsigned long long bits = 0;
    for (int k = 0; k < 16; ++k) {
        const unsigned char digit = table.data[16 * i + k];
        bits = bits << 4 | ((digit & 15) + 9 * (digit >> 6));
    }
    return Integer(bits);
}

inline double table_float(String table, Integer i, Site site) {
    const Integer bits = table_integer(table, i, site);
    double x;
    __builtin_memcpy(&x, &bits, sizeof x);
    return x;
}

KS_INLINE Float single(Float x) { return float(x); }
KS_INLINE Floats single(Floats x) {
    typedef float Singles __attribute__((vector_size(width * 4)));
    return __builtin_convertvector(__builtin_convertvector(x, Singles), Floats);
}

double round_decimal(double, Integer digits);
void print_shortest(Context&, double, Bool is_single);
void print_as(Context&, String conversion, double, Site);
void print_as(Context&, String conversion, Integer, Site);
inline void print_as(Context& ctx, String conversion, float x, Site site) {
    print_as(ctx, conversion, double(x), site);
}

}  // namespace ks
