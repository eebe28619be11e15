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
#if defined(__x86_64__) && defined(__GLIBC__) && \
    (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 35) && !defined(KS_NO_LIBMVEC)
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

// a b - c with one rounding. If c is the rounded product, that is exactly its error.
KS_INLINE Float multiply_subtract(Float a, Float b, Float c) {
    return is_double ? __builtin_fma(a, b, -c) : __builtin_fmaf(a, b, -c);
}
#if (defined(KS_AVX512) || defined(KS_AVX2)) && defined(__FMA__)
KS_INLINE Floats multiply_subtract(Floats a, Floats b, Floats c) {
    if constexpr (is_double)
        asm("vfmsub213pd %2, %1, %0" : "+v"(a) : "v"(b), "v"(c));
    else
        asm("vfmsub213ps %2, %1, %0" : "+v"(a) : "v"(b), "v"(c));
    return a;
}
#else
KS_LANEWISE_FUNCTION(multiply_subtract)
#endif

// The exponential

constexpr int exponent_bias = is_double ? 1023 : 127, fraction_bits = is_double ? 52 : 23;

// Adding this rounds a moderate number to a whole one, k. The sum's low bits then hold k plus twice
// the bias, which is what the exponent fields of two factors of 2^k add up to.
constexpr Float rounder = (is_double ? 0x1.8p52 : 0x1.8p23) + 2 * exponent_bias;

// The number whose exponent field is the low bits of x.
KS_INLINE Floats low_bits_as_exponent(Floats x) { return Floats(Mask(x) << fraction_bits); }
KS_INLINE Float low_bits_as_exponent(Float x) { return low_bits_as_exponent(Floats{x})[0]; }

// log 2 in two parts, of which the first has few enough digits for its products to be exact.
constexpr Float log2_high = is_double ? 0x1.62e42feep-1 : 0x1.62e4p-1;
constexpr Float log2_low = is_double ? 0x1.a39ef35793c76p-33 : 0x1.7f7d1cf79abcap-20;
constexpr Float over_log2 = 1.4426950408889634;

// Writes x as k log 2 + r, with |r| <= (log 2) / 2. Gives e^r - 1 by its Taylor series, and sets
// `sum` to k + offset, where the offset is near `rounder`.
template <class T>
KS_INLINE T reduced_expm1(T x, Float offset, T& sum) {
    sum = x * over_log2 + offset;
    T k = sum - offset, r = x - k * log2_high - k * log2_low, r2 = r * r;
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
// x 2^k, with k rounded down.
KS_INLINE Floats times_two_to(Floats x, Floats k) {
    if constexpr (is_double)
        asm("vscalefpd %2, %1, %0" : "=v"(x) : "v"(x), "v"(k));
    else
        asm("vscalefps %2, %1, %0" : "=v"(x) : "v"(x), "v"(k));
    return x;
}

// With k in sixteenths, the series is half as long. Two registers hold the sixteen powers 2^(j/16).
KS_INLINE Floats exp_by_table(Floats x) {
    Floats low = {1.0, 0x1.0b5586cf9890fp+0, 0x1.172b83c7d517bp+0, 0x1.2387a6e756238p+0,
                  0x1.306fe0a31b715p+0, 0x1.3dea64c123422p+0, 0x1.4bfdad5362a27p+0, 0x1.5ab07dd485429p+0},
           high = {0x1.6a09e667f3bcdp+0, 0x1.7a11473eb0187p+0, 0x1.8ace5422aa0dbp+0, 0x1.9c49182a3f090p+0,
                  0x1.ae89f995ad3adp+0, 0x1.c199bdd85529cp+0, 0x1.d5818dcfba487p+0, 0x1.ea4afa2a490dap+0};
    Floats sum = x * over_log2 + Float(0x1.8p48), k = sum - Float(0x1.8p48);
    Floats r = x - k * log2_high - k * log2_low, r2 = r * r;
    asm("vpermi2pd %2, %1, %0" : "+v"(sum) : "v"(low), "v"(high));  // j is in the low bits
    Floats series = Float(1.0 / 720) + r * Float(1.0 / 5040);
    series = Float(1.0 / 24) + r * Float(1.0 / 120) + r2 * series;
    series = Float(0.5) + r * Float(1.0 / 6) + r2 * series;
    return times_two_to(sum + sum * (r + r2 * series), k);
}
#endif

constexpr Float exp_limit = is_double ? 750 : 110;  // beyond it lie only 0 and infinity

KS_INLINE Float exp_within_limit(Float x) { return exp(x); }
KS_INLINE Floats exp_within_limit(Floats x) {
    Floats sum, fraction = reduced_expm1(x, rounder, sum);
#ifdef KS_AVX512
    return is_double ? exp_by_table(x) : times_two_to(1 + fraction, sum - rounder);
#else
    // 2^k may be out of range, so it is applied as two factors.
    Mask half = (Mask(sum) & ~1) << (fraction_bits - 1);
    Mask rest = Mask(low_bits_as_exponent(sum)) - half;
    return rounded((Floats(half) * fraction + Floats(half)) * Floats(rest));
#endif
}

KS_INLINE Floats exp(Floats x) {
    return exp_within_limit(at_least(at_most(x, splat(exp_limit)), splat(-exp_limit)));
}

// x - m, but 0 if they are the same infinity.
template <class T>
KS_INLINE T gap(T x, T m) {
    return select(eq(x, m), T(), x - m);
}

// exp(-x^2). Rounding the square costs up to x^2 units in the last place, so its error is put back.
template <class T>
KS_INLINE T gaussian(T x) {
    T size = at_most(abs(x), Float(is_double ? 27.375 : 10.375) - T());
    T exponent = rounded(size * -size), e = exp_within_limit(exponent);
    return e + e * multiply_subtract(size, -size, exponent);
}

// The hyperbolic tangent. Where it stands beside its slope, the compiler shares this work.
//     tanh |x| = (1 - e) / (1 + e)  and  tanh' x = e (1 + tanh |x|)^2,  where e = exp(-2 |x|)
// With e = 2^k (1 + fraction), 1 - e has no cancellation near 0. Scaling by 2^64 keeps 2^k normal.
template <class T>
KS_INLINE T tanh_of_size(T x, T& scaled_e) {
    constexpr Float one = 0x1p64;
    T sum, size = at_most(abs(x), exp_limit / 2 - T());
    T fraction = reduced_expm1(-2 * size, rounder - exponent_bias + 64, sum);
    T power = low_bits_as_exponent(sum);
    scaled_e = power + power * fraction;
    return (one - power - power * fraction) / (one + power + power * fraction);
}

KS_INLINE Floats tanh(Floats x) {
    Floats scaled_e;
    return Floats(Mask(tanh_of_size(x, scaled_e)) | (Mask(x) ^ Mask(abs(x))));
}

KS_INLINE Float tanh(Float x) {
    Float scaled_e, t = tanh_of_size(x, scaled_e);
    return is_double ? __builtin_copysign(t, x) : __builtin_copysignf(t, x);
}

template <class T>
KS_INLINE T tanh_slope(T x) {
    constexpr Float unscale = 0x1p-32;
    T scaled_e, factor = unscale + unscale * tanh_of_size(x, scaled_e);
    return rounded(scaled_e * (factor * factor));
}

// Integer powers

// x^n by repeated squaring, for n other than 0. Each squaring doubles the error so far, so that
// error is carried along, and added at the end.
template <class T>
inline T compensated_power(T x, Integer n) {
    T base = x, base_error = T();
    if (n < 0) {
        base = 1 / x;
        base_error = multiply_subtract(base, x, 1 - T()) * -base;
        n = -n;
    }
    T result = base, error = base_error;
    auto multiply = [&](T factor, T factor_error) {
        T product = rounded(result * factor);
        error = multiply_subtract(result, factor, product) + result * factor_error + error * factor;
        result = product;
    };
    for (int bit = 62 - __builtin_clzl(n); bit >= 0; --bit) {
        multiply(result, error);
        if (n >> bit & 1) multiply(base, base_error);
    }
    return select(lt(abs(error), abs(result)), result + error, result);  // not at 0 or infinity
}

// Beyond this exponent the C library is as fast.
KS_INLINE bool is_small_exponent(Integer n) { return -64 <= n && n <= 64; }

template <class T>
KS_INLINE T small_power(T x, Integer n) {
    if (n == -1) return 1 / x;
    if (Address(n) > 4) return compensated_power(x, n);
    T square = x * x;  // two products are within 2 units in the last place
    return rounded(n == 4 ? square * square : n == 3 ? square * x : n == 2 ? square : n ? x : 1 - T());
}

inline Float power(Float x, Integer n) {
    if (is_small_exponent(n)) return small_power(x, n);
    bool fits_a_double = -(1l << 53) <= n && n <= 1l << 53;
    return fits_a_double ? Float(__builtin_pow(x, n)) : Float(__builtin_powl(x, n));
}

KS_INLINE Floats power(Floats x, Integers n) {
    Integer first = n[0];
    if (is_small_exponent(first) && !any(ne(n, splat(first)))) return small_power(x, first);
    return by_lane<Float>(splat(true), [&](int lane) { return power(Float(x[lane]), Integer(n[lane])); });
}

}  // namespace ks
