// The scalar functions of the prelude that may fail, or that have no vector form.
#pragma once

#include "context.h"
#include "lanes.h"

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
#ifdef __AVX2__  // where whatever is out of range converts to the least Integer
  Integer n;
  if constexpr (sizeof x == 8)
    asm("vcvttsd2si %1, %0" : "=r"(n) : "x"(x));
  else
    asm("vcvttss2si %1, %0" : "=r"(n) : "x"(x));
  if (!KS_UNLIKELY(n == -__LONG_MAX__ - 1)) return n;
#endif
  if (!(x >= Float(-0x1p63) && x < Float(0x1p63)))
    fail(site, "%g is out of range for an Integer", static_cast<double>(x));
  return static_cast<Integer>(x);
}

// Every processor converts a vector to 32 bits at once.
KS_INLINE Integers to_integer(Mask active, Floats x, Site site) {
  typedef int Halves __attribute__((vector_size(width * sizeof(int))));
  x = select(active, x, Floats());
  if (KS_UNLIKELY(any(~(abs(x) < Float(0x1p31)))))
    return by_lane<Integer>(active, [&](int lane) { return to_integer(x[lane], site); });
  return __builtin_convertvector(__builtin_convertvector(x, Halves), Integers);
}

namespace special {

// Declared here, since <cmath> is slow to include. Plain `lgamma` writes a global, so threads race.
double lgamma_with_sign(double, int*) noexcept asm("lgamma_r");

inline Float lgamma(Float x) {
  int sign;
  return static_cast<Float>(lgamma_with_sign(x, &sign));
}

// The polygamma functions are computed in extended precision, which has the range for 1000!.
using Wide = long double;

// psi_n(x) = (-1)^(n+1) n! sum_k (x + k)^-(n+1), for x >= 0. The first terms are added up. The rest
// come from the Euler-Maclaurin formula, whose weights are B_2j / (2j)!.
inline Wide polygamma_series(int n, Wide x) {
  constexpr double weights[] = {1.0 / 12,       -1.0 / 720,           1.0 / 30240,      -1.0 / 1209600,
                                1.0 / 47900160, -691.0 / 1307674368000, 1.0 / 74724249600};
  Wide sum = 0, factor = -1;
  for (; x < 3 * n + 20; x += 1) sum += __builtin_powil(1 / x, n + 1);
  Wide r = 1 / x, power = __builtin_powil(r, n), slope = (n + 1) * power * r * r;
  sum += (n ? power / n : -__builtin_logl(x)) + power * r / 2;
  for (int j = 0; j < 7; ++j) {
    sum += weights[j] * slope;
    slope *= (n + 2 * j + 2) * r * (n + 2 * j + 3) * r;
  }
  for (int k = 1; k <= n; ++k) factor *= -k;
  return factor * sum;
}

// The series cancels near digamma's positive zero, so Taylor's is used there.
constexpr double digamma_zero = 0x1.762d86356be3fp+0, digamma_zero_error = 0x1.b86a722197829p-54;

inline Wide digamma_near_zero(Wide x) {
  Wide step = x - digamma_zero - digamma_zero_error, sum = 0;
  for (int n = 9; n > 0; --n)
    sum = (sum + polygamma_series(n, Wide(digamma_zero) + digamma_zero_error)) * step / n;
  return sum;
}

// psi_n(x) - (-1)^n psi_n(1 - x) has period 1, which gives psi_n for x < 0.
inline Float polygamma(Integer n, Wide x, Site site) {
  if (n < 0) fail(site, "polygamma of the negative order %ld", n);
  if (n > 1000) fail(site, "polygamma of the order %ld, which is above 1000", n);
  if (n == 0 && __builtin_fabsl(x - digamma_zero) < 0x1p-7) return digamma_near_zero(x);
  if (!(x < 0)) return polygamma_series(n, x);
  Wide sign = n % 2 ? -1 : 1, above = x - __builtin_floorl(x), below = __builtin_ceill(x) - x;
  Wide periodic = polygamma_series(n, above) - sign * polygamma_series(n, below);
  return periodic + sign * polygamma_series(n, 1 - x);
}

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
