// The scalar functions of the prelude that may fail, or that have no vector form.
#pragma once

#include "context.h"
#include "vector_math.h"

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

// The two orders that gradients use have quicker forms for 0 < x < ∞, which take lanes too. They add
// up nine terms, and then use the same formula, in powers of u = 1 / (x + 9) with the weights B_2j.
constexpr int first_terms = 9;
constexpr double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

template <class T>
KS_INLINE T trigamma(T x) {
  T u = 1 / (x + first_terms), sum = T();
#pragma GCC unroll 16
  for (int j = 7; j >= 0; --j) sum = sum * (u * u) + Float(bernoulli[j]);
  sum = u + u * u * (Float(0.5) + u * sum);
#pragma GCC unroll 16
  for (int k = first_terms - 1; k > 0; --k) sum += 1 / ((x + Float(k)) * (x + Float(k)));
  return sum + 1 / x / x;
}

// With z its positive zero, psi(x) = (x - z) sum_k 1 / ((x + k) (z + k)), in which nothing cancels.
// The rest of that sum has a divided difference of the formula, between u and 1 / (z + 9).
template <class T>
KS_INLINE T digamma(T x) {
  constexpr Wide zero = Wide(0x1.762d86356be3fp+0) + 0x1.b86a722197829p-54;
  constexpr Float high = zero, low = (0x1.762d86356be3fp+0 - high) + 0x1.b86a722197829p-54;
  constexpr double u0 = 1 / (zero + first_terms);
  T gap = x - high, u = 1 / (x + first_terms), sum = T();
  double weight = 0;
#pragma GCC unroll 16
  for (int power = 16; power > 0; --power) {
    weight = weight * u0 + (power == 1 ? 0.5 : power % 2 ? 0 : bernoulli[power / 2 - 1] / power);
    sum = sum * u + Float(weight);
  }
  sum *= u * Float(u0);
#pragma GCC unroll 16
  for (int k = first_terms - 1; k > 0; --k) sum += Float(1 / (zero + k)) / (x + Float(k));
  const T step = gap - low, share = step / x;
  constexpr Float over_zero = 1 / zero, over_zero_error = 1 / zero - over_zero;
  return share * over_zero + rounded(step * sum + log1p(step * Float(u0)) + share * over_zero_error);
}

template <class T>
KS_INLINE auto is_ordinary(T x) {
  return both(gt(x, Float(is_double ? 0x1p-500 : 0x1p-60) - T()), lt(x, infinity - T()));
}

// psi_n(x) - (-1)^n psi_n(1 - x) has period 1, which gives psi_n for x < 0.
inline Float polygamma(Integer n, Wide x, Site site) {
  if (n < 0) fail(site, "polygamma of the negative order %ld", n);
  if (n > 1000) fail(site, "polygamma of the order %ld, which is above 1000", n);
  if (n < 2 && is_ordinary(Float(x))) return n ? trigamma(Float(x)) : digamma(Float(x));
  if (!(x < 0)) return polygamma_series(n, x);
  Wide sign = n % 2 ? -1 : 1, above = x - __builtin_floorl(x), below = __builtin_ceill(x) - x;
  Wide periodic = polygamma_series(n, above) - sign * polygamma_series(n, below);
  return periodic + sign * polygamma_series(n, 1 - x);
}

inline Floats polygamma(Mask active, Integers n, Floats x, Site site) {
  const Mask first = active & is_ordinary(x) & eq(n, Integers()), second = active & is_ordinary(x) & eq(n, splat(1l));
  Floats found = by_lane<Float>(active & ~first & ~second, [&](int lane) { return polygamma(n[lane], x[lane], site); });
  if (any(first)) found = select(first, digamma(select(first, x, splat(Float(1)))), found);
  return any(second) ? select(second, trigamma(x), found) : found;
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
