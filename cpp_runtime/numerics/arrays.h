// What the primitives of prelude/numerics share. Their operands are flat, and so are their results.
#pragma once

#include "../contract.h"
#include "../vector_math.h"

namespace ks {

using Vector = Array<1, Float>;
using Matrix = Array<2, Float>;

template <class S = Float, class... Extents>
inline auto new_array(Context& ctx, Site site, Extents... extents) {
    return view<sizeof...(Extents)>(ctx.heap.alloc<S>(volume(site, extents...), site), extents...);
}

// Temporaries that last until the end of a scope.
struct Scratch {
    Context& ctx;
    Site site;
    char* const mark = ctx.stack.mark();

    template <class S = Float>
    S* alloc(Integer count) {
        return ctx.stack.alloc<S>(count, site);
    }
    ~Scratch() { ctx.stack.release(mark); }
};

template <class S>
inline S* copied(S* target, const S* source, Integer count) {
    if (count) __builtin_memcpy(target, source, count * sizeof(S));
    return target;
}

// target[j][i] = source[i][j], for i < n and j < m, a square of vectors at a time.
[[gnu::noinline]] inline Float* transposed(Float* target, Integer target_stride, const Float* source,
                                           Integer source_stride, Integer n, Integer m) {
    const Integer tall = m < width ? 0 : n - n % width, wide = m - m % width;
    for (Integer top = 0; top < tall; top += width)
        for (Integer left = 0; left < wide; left += width) {
            Floats rows[width];
            for_lanes([&](int i) { rows[i] = load(source + (top + i) * source_stride + left); });
            transpose(rows);
            for_lanes([&](int j) { store(target + (left + j) * target_stride + top, rows[j]); });
        }
    for (Integer i = 0; i < n; ++i)
        for (Integer j = i < tall ? wide : 0; j < m; ++j)
            target[j * target_stride + i] = source[i * source_stride + j];
    return target;
}

// `code` takes the first of some numbers; and after the whole vectors, a mask too.
template <class F>
KS_INLINE void by_vectors(Integer count, F code) {
    Integer i = 0;
    for (; i + width <= count; i += width) code(i);
    if (i < count) code(i, first_lanes(count - i));
}

inline Float dot_of(const Float* x, const Float* y, Integer count) {
    Float total = 0;
    Integer i = 0;
    if (count >= 2 * width) {
        Floats totals{};
        for (; i + width <= count; i += width) totals += load(x + i) * load(y + i);
        total = add_across(totals);
    }
    for (; i < count; ++i) total += x[i] * y[i];
    return total;
}

// y -= c x
inline void subtract_scaled(Float* y, Float c, const Float* x, Integer count) {
    Integer i = 0;
    for (; i + width <= count; i += width) store(y + i, load(y + i) - c * load(x + i));
    for (; i < count; ++i) y[i] -= c * x[i];
}

// Whether a sum of squares is far from overflow and underflow, and its own square too.
inline bool is_moderate(Float squares) {
    return squares > Float(is_double ? 0x1p-400 : 0x1p-40) && squares < Float(is_double ? 0x1p400 : 0x1p40);
}

constexpr Float epsilon = is_double ? 0x1p-52 : 0x1p-23;

// How far apart two of these numbers must be to differ by more than rounding.
inline Float rounding_of(const Vector& v) {
    Float largest = 0;
    for (Integer i = 0; i < v.dim[0]; ++i) largest = max(largest, abs(data(v)[i]));
    return largest * epsilon;
}

}  // namespace ks
