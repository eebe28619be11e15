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
inline float lgamma(float x) { return __builtin_lgammaf(x); }
inline double lgamma(double x) { return __builtin_lgamma(x); }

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
