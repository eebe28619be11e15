// Vectors of the machine's width, and the arithmetic that works on them and on scalars alike.
#pragma once

#include "arena.h"

#ifndef KS_VECTOR_BYTES
#define KS_VECTOR_BYTES 16
#endif

#define KS_INLINE [[gnu::always_inline]] inline

#if KS_VECTOR_BYTES == 64 && defined(__AVX512DQ__)
#define KS_AVX512
#elif KS_VECTOR_BYTES == 32 && defined(__AVX2__)
#define KS_AVX2
#endif

namespace ks {

constexpr int width = KS_VECTOR_BYTES / sizeof(Float);
constexpr bool is_double = sizeof(Float) == 8;

typedef Float Floats __attribute__((vector_size(KS_VECTOR_BYTES)));
typedef Integer Integers __attribute__((vector_size(width * 8), aligned(KS_VECTOR_BYTES)));
using Mask = decltype(Floats() < Floats());  // a true lane has all its bits set

template <class S>
struct LanesOf {  // of Float, or of the doubles in which Floats are summed
    using Type = Floats;
};
template <>
struct LanesOf<Integer> {
    using Type = Integers;
};
template <>
struct LanesOf<Bool> {
    using Type = Mask;
};
template <class S>
using Lanes = typename LanesOf<S>::Type;

KS_INLINE Floats splat(Float x) { return x - Floats(); }
KS_INLINE Integers splat(Integer x) { return x - Integers(); }
KS_INLINE Mask splat(Bool x) { return x ? ~Mask() : Mask(); }

template <class Vector, class Element, int... lane>
constexpr Vector counting() {
    if constexpr (sizeof...(lane) == width)
        return Vector{Element(lane)...};
    else
        return counting<Vector, Element, lane..., sizeof...(lane)>();
}

KS_INLINE Integers ramp(Integer start) { return start + counting<Integers, Integer>(); }

KS_INLINE Mask first_lanes(Integer count) {
    return counting<Floats, Float>() < Float(count < width ? count : width);
}

template <class Vector>
KS_INLINE auto at(Vector v, int lane) {
    return v[lane];
}

// The given lanes of two vectors, which are numbered as one.
template <int... lane, class Vector>
KS_INLINE Vector shuffle(Vector a, Vector b) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, lane...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){lane...});
#endif
}

// The last `count` lanes of `earlier`, and then the first lanes of `later`.
template <int count, int... lane>
KS_INLINE Floats shift(Floats earlier, Floats later) {
    if constexpr (sizeof...(lane) < width)
        return shift<count, lane..., width - count + sizeof...(lane)>(earlier, later);
    else
        return shuffle<lane...>(earlier, later);
}

// Comparison and logic

KS_INLINE Bool truth(Bool x) { return x; }
template <class Vector>
KS_INLINE Mask truth(Vector v) {
    return __builtin_convertvector(v, Mask);
}

template <class T> KS_INLINE auto lt(T a, T b) { return truth(a < b); }
template <class T> KS_INLINE auto gt(T a, T b) { return truth(a > b); }
template <class T> KS_INLINE auto lte(T a, T b) { return truth(a <= b); }
template <class T> KS_INLINE auto gte(T a, T b) { return truth(a >= b); }
template <class T> KS_INLINE auto eq(T a, T b) { return truth(a == b); }
template <class T> KS_INLINE auto ne(T a, T b) { return truth(a != b); }
template <class T> KS_INLINE T both(T a, T b) { return a & b; }
template <class T> KS_INLINE T either(T a, T b) { return a | b; }
KS_INLINE Bool negate(Bool a) { return !a; }
KS_INLINE Mask negate(Mask a) { return ~a; }

template <class T>
KS_INLINE auto inside(T index, T size) {
    return both(gte(index, T()), lt(index, size));
}

template <class T>
KS_INLINE T select(Bool condition, T a, T b) {
    return condition ? a : b;
}
template <class Vector>
KS_INLINE Vector select(Mask mask, Vector a, Vector b) {
    if constexpr (sizeof a == sizeof mask) {
        return mask ? a : b;
    } else {
        Vector wide = __builtin_convertvector(mask, Vector);
        return (a & wide) | (b & ~wide);
    }
}

// Bit k is set if lane k is true.
KS_INLINE unsigned bits(Mask mask) {
    unsigned found = 0;
#if defined(KS_AVX512)
    unsigned short k;
    if constexpr (is_double)
        asm("vpmovq2m %1, %0" : "=k"(k) : "v"(mask));
    else
        asm("vpmovd2m %1, %0" : "=k"(k) : "v"(mask));
    found = k;
#elif defined(KS_AVX2)
    if constexpr (is_double)
        asm("vmovmskpd %1, %0" : "=r"(found) : "x"(mask));
    else
        asm("vmovmskps %1, %0" : "=r"(found) : "x"(mask));
#else
    for (int lane = 0; lane < width; ++lane) found |= unsigned(mask[lane] != 0) << lane;
#endif
    return found;
}

template <class... Masks>
KS_INLINE Bool any(Masks... masks) {
    return bits((masks | ...));
}

// Scalar code, run for each active lane.
template <class S, class F>
inline Lanes<S> by_lane(Mask mask, F code) {
    Lanes<S> results{};
    for (unsigned left = bits(mask); left; left &= left - 1) {
        int lane = __builtin_ctz(left);
        S result = code(lane);
        if constexpr (sizeof(S) == 1)
            results[lane] = -int(result);
        else
            results[lane] = result;
    }
    return results;
}

// Arithmetic

// The same number, but the compiler cannot see how it was made, nor fuse that into what follows.
#if defined(__x86_64__)
#define KS_IN_REGISTER "+v"
#elif defined(__aarch64__)
#define KS_IN_REGISTER "+w"
#else
#define KS_IN_REGISTER "+m"
#endif
KS_INLINE Float rounded(Float x) {
    asm("" : KS_IN_REGISTER(x));
    return x;
}
KS_INLINE Floats rounded(Floats x) {
#if KS_VECTOR_BYTES == 16 || defined(KS_AVX512) || defined(KS_AVX2)
    asm("" : KS_IN_REGISTER(x));
#else  // no register is that wide
    asm("" : "+m"(x));
#endif
    return x;
}

// x, unless it lies beyond the limit. Each is one instruction, which g++ does not find for itself.
template <class T> KS_INLINE T at_least(T x, T limit) { return select(gt(limit, x), limit, x); }
template <class T> KS_INLINE T at_most(T x, T limit) { return select(lt(limit, x), limit, x); }
#if defined(KS_AVX512) || defined(KS_AVX2)
KS_INLINE Floats at_least(Floats x, Floats limit) {
    if constexpr (is_double)
        asm("vmaxpd %1, %2, %0" : "=v"(x) : "v"(x), "v"(limit));
    else
        asm("vmaxps %1, %2, %0" : "=v"(x) : "v"(x), "v"(limit));
    return x;
}
KS_INLINE Floats at_most(Floats x, Floats limit) {
    if constexpr (is_double)
        asm("vminpd %1, %2, %0" : "=v"(x) : "v"(x), "v"(limit));
    else
        asm("vminps %1, %2, %0" : "=v"(x) : "v"(x), "v"(limit));
    return x;
}
KS_INLINE Float at_least(Float x, Float limit) {
    if constexpr (is_double)
        asm("vmaxsd %1, %2, %0" : "=v"(x) : "v"(x), "v"(limit));
    else
        asm("vmaxss %1, %2, %0" : "=v"(x) : "v"(x), "v"(limit));
    return x;
}
KS_INLINE Float at_most(Float x, Float limit) {
    if constexpr (is_double)
        asm("vminsd %1, %2, %0" : "=v"(x) : "v"(x), "v"(limit));
    else
        asm("vminss %1, %2, %0" : "=v"(x) : "v"(x), "v"(limit));
    return x;
}
#endif

// A NaN in either operand is the result. On scalars the test is a branch, which nothing waits for.
KS_INLINE Float unless_nan(Float b, Float otherwise) {
    if (!KS_UNLIKELY(b != b)) return otherwise;
    asm volatile("");
    return b;
}
KS_INLINE Float max(Float a, Float b) { return unless_nan(b, at_least(a, b)); }
KS_INLINE Float min(Float a, Float b) { return unless_nan(b, at_most(a, b)); }
template <class T> KS_INLINE T max(T a, T b) { return select(ne(b, b), b, at_least(a, b)); }
template <class T> KS_INLINE T min(T a, T b) { return select(ne(b, b), b, at_most(a, b)); }

KS_INLINE Floats abs(Floats x) { return Floats(Mask(x) & ~Mask(splat(Float(-0.0)))); }
KS_INLINE Float abs(Float x) { return is_double ? __builtin_fabs(x) : __builtin_fabsf(x); }
KS_INLINE Integer abs(Integer x) { return max(x, -x); }
KS_INLINE Integers abs(Integers x) { return max(x, -x); }

KS_INLINE Float to_float(Integer x) { return Float(x); }
KS_INLINE Floats to_float(Integers x) { return __builtin_convertvector(x, Floats); }

// Products with a strong zero: a zero (co)tangent d gives zero, whatever x is.
// On scalars it is the result that is tested, since zeros are common and NaN is not.
KS_INLINE Float unless_zero(Float d, Float y) { return KS_UNLIKELY(y != y) && d == 0 ? d : y; }
KS_INLINE Float scale(Float d, Float x) { return unless_zero(d, d * x); }
#ifdef KS_AVX512  // where an instruction can be masked for nothing
KS_INLINE Floats scale(Floats d, Floats x) { return d != 0 ? d * x : Floats(); }
KS_INLINE Floats add_scaled(Floats sum, Floats d, Floats x) { return d != 0 ? sum + d * x : sum; }
#else
KS_INLINE Floats scale(Floats d, Floats x) { return d * (d != 0 ? x : Floats()); }
KS_INLINE Floats add_scaled(Floats sum, Floats d, Floats x) { return sum + scale(d, x); }
#endif
KS_INLINE Float scale_both(Float a, Float b) {
    Float y = a * b;
    return KS_UNLIKELY(y != y) ? unless_zero(a != 0 ? b : a, y) : y;
}
KS_INLINE Floats scale_both(Floats a, Floats b) { return scale(b != 0 ? a : Floats(), b); }

// d / x, in which the zero 1 / x of an infinite x wins too.
constexpr Float infinity = __builtin_inf();
KS_INLINE Float over(Float d, Float x) {
    Float y = d / x;
    return KS_UNLIKELY(y != y) && (d == 0 || abs(x) == infinity) ? 0 : y;
}
KS_INLINE Floats over(Floats d, Floats x) {
    return (d != 0) & (abs(x) != infinity) ? d / x : Floats();
}

// `over`, given r = 1 / x. That serves unless x is zero, subnormal, infinite or NaN.
KS_INLINE Float over_by(Float d, Float x, Float r) {
    return KS_UNLIKELY(!(x * r < 2)) ? over(d, x) : d * r;
}
KS_INLINE Floats over_by(Floats d, Floats x, Floats r) {
    return KS_UNLIKELY(any(~(x * r < 2))) ? over(d, x) : d * r;
}

// Zero in place of a subnormal number.
KS_INLINE Float flush(Float d) {
    return __builtin_fabs(d) < (is_double ? __DBL_MIN__ : __FLT_MIN__) ? 0 : d;
}
KS_INLINE Floats flush(Floats d) {
    return abs(d) < Float(is_double ? __DBL_MIN__ : __FLT_MIN__) ? Floats() : d;
}

// Some consecutive lanes. Copying their bytes would send them through memory.
template <int start, int count, int... lane, class Vector>
KS_INLINE auto part(Vector v) {
    if constexpr (sizeof...(lane) < count) {
        return part<start, count, lane..., start + sizeof...(lane)>(v);
    } else {
        typedef decltype(at(v, 0)) Part __attribute__((vector_size(count * sizeof v[0])));
        return Part{v[lane]...};
    }
}

// Combines the lanes of a vector, by halves.
template <class Vector, class F>
KS_INLINE auto across(Vector v, F combine) {
    constexpr int half = sizeof v / sizeof v[0] / 2;
    if constexpr (half == 1)
        return combine(at(v, 0), at(v, 1));
    else
        return across(combine(part<0, half>(v), part<half, half>(v)), combine);
}

template <class Vector>
KS_INLINE auto add_across(Vector v) {
    return across(v, [](auto a, auto b) { return a + b; });
}
template <class Vector>
KS_INLINE auto max_across(Vector v) {
    return across(v, [](auto a, auto b) { return b != b ? b : b > a ? b : a; });
}
template <class Vector>
KS_INLINE auto min_across(Vector v) {
    return across(v, [](auto a, auto b) { return b != b ? b : b < a ? b : a; });
}

}  // namespace ks
