// What the primitives of prelude/numerics share. Their operands are flat, and so are their results.
#pragma once

#include "../contract.h"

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

// target[j][i] = source[i][j], for i < n and j < m, a few cache lines at a time.
inline Float* transposed(Float* target, Integer target_stride, const Float* source,
                         Integer source_stride, Integer n, Integer m) {
    for (Integer top = 0; top < n; top += 16)
        for (Integer j = 0; j < m; ++j)
            for (Integer i = top, end = min(n, top + 16); i < end; ++i)
                target[j * target_stride + i] = source[i * source_stride + j];
    return target;
}

// y -= c x
inline void subtract_scaled(Float* y, Float c, const Float* x, Integer count) {
    Integer i = 0;
    for (; i + width <= count; i += width) store(y + i, load(y + i) - c * load(x + i));
    for (; i < count; ++i) y[i] -= c * x[i];
}

// How far apart two of these numbers must be to differ by more than rounding.
inline Float rounding_of(const Vector& v) {
    Float largest = 0;
    for (Integer i = 0; i < v.dim[0]; ++i) largest = max(largest, abs(data(v)[i]));
    return largest * Float(is_double ? 0x1p-52 : 0x1p-23);
}

}  // namespace ks
