// The scalar functions of the prelude that have no vector form.
#pragma once

#include "context.h"

namespace ks {

// A count outside 0..63 shifts every bit out.
inline Integer shift_left(Integer n, Integer count) {
  return static_cast<unsigned long>(count) < 64
             ? static_cast<Integer>(static_cast<unsigned long>(n) << count)
             : 0;
}

inline Integer shift_right(Integer n, Integer count) {
  return n >> (static_cast<unsigned long>(count) < 64 ? count : 63);
}

inline Integer to_integer(Float x, Site site) {
  if (!(x >= Float(-0x1p63) && x < Float(0x1p63)))
    fail(site, "%g is out of range for an Integer", static_cast<double>(x));
  return static_cast<Integer>(x);
}

namespace special {

// The compiler's builtins need no <cmath>, which is slow to include.
#define KS_UNARY(name)                                           \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
#define KS_BINARY(name)                                                      \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  inline double name(double x, double y) { return __builtin_##name(x, y); }

KS_UNARY(log2)
KS_UNARY(log10)
KS_UNARY(cbrt)
KS_UNARY(tan)
KS_UNARY(asin)
KS_UNARY(acos)
KS_UNARY(atan)
KS_UNARY(sinh)
KS_UNARY(cosh)
KS_UNARY(asinh)
KS_UNARY(acosh)
KS_UNARY(atanh)
KS_UNARY(erfc)
KS_UNARY(lgamma)
KS_BINARY(pow)
KS_BINARY(hypot)
KS_BINARY(atan2)

#undef KS_UNARY
#undef KS_BINARY

inline Float ranhash(Integer n) {
  unsigned long v = 3935559000370003845ul * static_cast<unsigned long>(n) + 2691343689449507681ul;
  v ^= v >> 21;
  v ^= v << 37;
  v ^= v >> 4;
  v *= 4768777513237032717ul;
  v ^= v << 20;
  v ^= v >> 41;
  v ^= v << 5;
  return static_cast<Float>(static_cast<double>(v) * 0x1p-64);
}

}  // namespace special
}  // namespace ks
