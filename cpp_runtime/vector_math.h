// Elementary functions, on scalars and on vectors.
//
// Scalars go to the C library. Vectors go to glibc's libmvec where there is one, and otherwise lane
// by lane. `exp` and `tanh` are written out: models spend most of their time in them, a call would
// spill every vector register, and libmvec slows to scalar speed where `exp` underflows.
#pragma once

#include "lanes.h"

#if __has_include(<features.h>)
#include <features.h>
#endif

// libmvec's names for double and for float. `v` has a letter for each operand.
#if defined(__x86_64__) && defined(__GLIBC__) && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 35)
#if defined(KS_AVX512)
#define KS_LIBMVEC(v, name) _ZGVeN8##v##_##name, _ZGVeN16##v##_##name##f
#elif defined(KS_AVX2)
#define KS_LIBMVEC(v, name) _ZGVdN4##v##_##name, _ZGVdN8##v##_##name##f
#elif KS_VECTOR_BYTES == 16
#define KS_LIBMVEC(v, name) _ZGVbN2##v##_##name, _ZGVbN4##v##_##name##f
#endif
#endif

#define KS_SCALAR_FUNCTION(name)                                                  \
    template <class... Rest>                                                      \
    KS_INLINE Float name(Float x, Rest... y) {                                    \
        return is_double ? __builtin_##name(x, y...) : __builtin_##name##f(x, y...); \
    }

#define KS_LANEWISE_FUNCTION(name)                                                \
    template <class... Rest>                                                      \
    KS_INLINE Floats name(Floats x, Rest... y) {                                  \
        for (int k = 0; k < width; ++k) x[k] = name(Float(x[k]), Float(y[k])...); \
        return x;                                                                 \
    }

#ifdef KS_LIBMVEC
#define KS_IMPORT(...) KS_IMPORT_PAIR(__VA_ARGS__)
#define KS_IMPORT_PAIR(name, for_double, for_float, ...)                          \
    extern "C" [[gnu::const]] Floats for_double(__VA_ARGS__) noexcept;            \
    extern "C" [[gnu::const]] Floats for_float(__VA_ARGS__) noexcept;             \
    template <class... Rest>                                                      \
    KS_INLINE Floats name(Floats x, Rest... y) {                                  \
        return is_double ? for_double(x, y...) : for_float(x, y...);              \
    }
#define KS_UNARY(name) KS_SCALAR_FUNCTION(name) KS_IMPORT(name, KS_LIBMVEC(v, name), Floats)
#define KS_BINARY(name) \
    KS_SCALAR_FUNCTION(name) KS_IMPORT(name, KS_LIBMVEC(vv, name), Floats, Floats)
#else
#define KS_UNARY(name) KS_SCALAR_FUNCTION(name) KS_LANEWISE_FUNCTION(name)
#define KS_BINARY KS_UNARY
#endif

namespace ks {

KS_UNARY(log) KS_UNARY(log1p) KS_UNARY(log2) KS_UNARY(log10) KS_UNARY(expm1) KS_UNARY(cbrt)
KS_UNARY(sin) KS_UNARY(cos) KS_UNARY(tan) KS_UNARY(asin) KS_UNARY(acos) KS_UNARY(atan)
KS_UNARY(sinh) KS_UNARY(cosh) KS_UNARY(asinh) KS_UNARY(acosh) KS_UNARY(atanh)
KS_UNARY(erf) KS_UNARY(erfc) KS_BINARY(pow) KS_BINARY(hypot) KS_BINARY(atan2)
KS_SCALAR_FUNCTION(exp) KS_SCALAR_FUNCTION(sqrt) KS_SCALAR_FUNCTION(floor)

#if defined(KS_AVX512) || defined(KS_AVX2)
KS_INLINE Floats sqrt(Floats x) {
    if constexpr (is_double)
        asm("vsqrtpd %1, %0" : "=v"(x) : "v"(x));
    else
        asm("vsqrtps %1, %0" : "=v"(x) : "v"(x));
    return x;
}
#else
KS_LANEWISE_FUNCTION(sqrt)
#endif
KS_LANEWISE_FUNCTION(floor)

// Adding this rounds a moderate number to a whole one, which is left in the sum's low bits.
constexpr Float rounder = is_double ? 0x1.8p52 : 0x1.8p23;

// x * 2^k for a whole k. AVX-512 takes any k, and rounds it down.
KS_INLINE Floats times_two_to(Floats x, Floats k) {
#if defined(KS_AVX512)
    if constexpr (is_double)
        asm("vscalefpd %2, %1, %0" : "=v"(x) : "v"(x), "v"(k));
    else
        asm("vscalefps %2, %1, %0" : "=v"(x) : "v"(x), "v"(k));
    return x;
#else
    // In two steps, since 2^k itself may be out of range.
    constexpr int bias = is_double ? 1023 : 127, fraction_bits = is_double ? 52 : 23;
    Floats half = k * Float(0.5) + rounder, rest = k - (half - rounder) + rounder;
    return x * Floats((Mask(half) + bias) << fraction_bits) *
           Floats((Mask(rest) + bias) << fraction_bits);
#endif
}

// log 2 in two parts, of which the first has few enough digits for its products to be exact.
constexpr Float log2_high = is_double ? 0x1.62e42feep-1 : 0x1.62e4p-1;
constexpr Float log2_low = is_double ? 0x1.a39ef35793c76p-33 : 0x1.7f7d1cf79abcap-20;
constexpr Float over_log2 = 1.4426950408889634;

// Writes x as k log 2 + r, with |r| <= (log 2) / 2, and gives e^r - 1 by its Taylor series.
template <class T>
KS_INLINE T reduced_expm1(T x, T& k) {
    k = x * over_log2 + rounder - rounder;
    T r = x - k * log2_high - k * log2_low, r2 = r * r;
    // The even and the odd terms are two chains, which halves the latency.
    T even = Float(1.0 / 720) - T(), odd = Float(1.0 / 5040) - T();
    if constexpr (is_double) {
        even += r2 * (Float(1.0 / 40320) + r2 * (Float(1.0 / 3628800) + r2 * Float(1.0 / 479001600)));
        odd += r2 * (Float(1.0 / 362880) + r2 * (Float(1.0 / 39916800) + r2 * Float(1.0 / 6227020800)));
    }
    even = Float(0.5) + r2 * (Float(1.0 / 24) + r2 * even);
    odd = Float(1.0 / 6) + r2 * (Float(1.0 / 120) + r2 * odd);
    return r + r2 * (even + r * odd);
}

#ifdef KS_AVX512
// With k in sixteenths, the series is half as long. Two registers hold the sixteen powers 2^(j/16).
KS_INLINE Floats exp_by_table(Floats x) {
    Floats low = {1.0, 0x1.0b5586cf9890fp+0, 0x1.172b83c7d517bp+0, 0x1.2387a6e756238p+0,
                  0x1.306fe0a31b715p+0, 0x1.3dea64c123422p+0, 0x1.4bfdad5362a27p+0, 0x1.5ab07dd485429p+0},
           high = {0x1.6a09e667f3bcdp+0, 0x1.7a11473eb0187p+0, 0x1.8ace5422aa0dbp+0, 0x1.9c49182a3f090p+0,
                  0x1.ae89f995ad3adp+0, 0x1.c199bdd85529cp+0, 0x1.d5818dcfba487p+0, 0x1.ea4afa2a490dap+0};
    Floats sum = x * over_log2 + rounder / 16, k = sum - rounder / 16;
    Floats r = x - k * log2_high - k * log2_low, r2 = r * r;
    asm("vpermi2pd %2, %1, %0" : "+v"(sum) : "v"(low), "v"(high));  // j is in the low bits
    Floats series = Float(1.0 / 720) + r * Float(1.0 / 5040);
    series = Float(1.0 / 24) + r * Float(1.0 / 120) + r2 * series;
    series = Float(0.5) + r * Float(1.0 / 6) + r2 * series;
    return times_two_to(sum + sum * (r + r2 * series), k);
}
#endif

KS_INLINE Floats exp(Floats x) {
    const Floats limit = splat(Float(is_double ? 750 : 110));  // beyond it lie only 0 and infinity
    x = at_least(at_most(x, limit), -limit);
#ifdef KS_AVX512
    if constexpr (is_double) return exp_by_table(x);
#endif
    Floats k, fraction = reduced_expm1(x, k);
    return times_two_to(1 + fraction, k);
}

// tanh |x| = t / (t + 2), where t = e^(2|x|) - 1 has no cancellation near 0.
KS_INLINE Floats tanh(Floats x) {
    const Floats limit = splat(Float(20)), size = abs(x);
    Floats k, fraction = reduced_expm1(2 * at_most(size, limit), k);
    Floats power = times_two_to(splat(Float(1)), k), t = power * fraction + (power - 1);
    return Floats(Mask(t / (t + 2)) | (Mask(x) ^ Mask(size)));
}

KS_INLINE Float tanh(Float x) {
    const Float size = abs(x);
    if (!(size < 20)) return size != size ? x : x < 0 ? -1 : 1;
    Float k, fraction = reduced_expm1(2 * size, k);
    Float power = Float(1l << int(k)), t = power * fraction + (power - 1);
    return is_double ? __builtin_copysign(t / (t + 2), x) : __builtin_copysignf(t / (t + 2), x);
}

// x^n by repeated squaring, for the small n at which that is as accurate as the library.
template <class T>
KS_INLINE T small_power(T x, Integer n) {
    T result = 1 - T();
    for (; n; n >>= 1, x *= x)
        if (n & 1) result *= x;
    return result;
}

constexpr Integer largest_small_power = 64;

inline Float power(Float x, Integer n) {
    if (Address(n) <= largest_small_power) return small_power(x, n);
    double result = __builtin_pow(x, double(n));  // a huge n loses its parity as a double
    return Float(n & 1 ? __builtin_copysign(result, x) : result);
}

KS_INLINE Floats power(Floats x, Integers n) {
    Integer first = n[0];
    if (Address(first) <= largest_small_power && !any(ne(n, splat(first))))
        return small_power(x, first);
    return by_lane<Float>(splat(true), [&](int lane) { return power(Float(x[lane]), Integer(n[lane])); });
}

}  // namespace ks
