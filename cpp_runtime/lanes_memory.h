// Vector loads and stores. A lane that is masked out never touches memory, and loads zero.
//
// The masked instructions are written as assembly because <immintrin.h> takes longer to parse than
// a whole kernel takes to compile.
#pragma once

#include "lanes.h"

namespace ks {

// Doubles in which float32 numbers are summed: see Note [Long sums].
template <class S>
constexpr bool is_wide = false;
template <>
inline constexpr bool is_wide<double> = !is_double;

typedef double Doubles __attribute__((vector_size(width * 8), aligned(8)));

struct WideLanes {
    Doubles totals;

    KS_INLINE void operator=(Floats v) { totals = __builtin_convertvector(v, Doubles); }
    KS_INLINE void operator+=(Floats v) { totals += __builtin_convertvector(v, Doubles); }
    KS_INLINE operator Floats() const { return __builtin_convertvector(totals, Floats); }
    KS_INLINE double& operator[](int lane) const { return ((double*)this)[lane]; }
};

// At any indices. Sums are made one lane after another, since two lanes may have one index.

template <class S>
KS_INLINE Lanes<S> load_each(const S* data, Integers indices, Mask mask) {
    return by_lane<S>(mask, [&](int lane) { return data[indices[lane]]; });
}

template <class S, class Index, int... lane>
KS_INLINE Lanes<S> load_all(const S* data, Index index) {
    if constexpr (sizeof...(lane) < width)
        return load_all<S, Index, lane..., sizeof...(lane)>(data, index);
    else if constexpr (sizeof(S) == 1)
        return Mask{-int(data[index(lane)])...};
    else
        return Lanes<S>{decltype(at(Lanes<S>(), 0))(data[index(lane)])...};
}

template <class S>
KS_INLINE Lanes<S> load_each(const S* data, Integers indices) {
    return load_all(data, [&](int lane) { return indices[lane]; });
}

template <class F>
KS_INLINE void for_lanes(F code) {
#pragma GCC unroll 16
    for (int lane = 0; lane < width; ++lane) code(lane);
}

template <class F>
KS_INLINE void for_lanes(F code, Mask mask) {
    for (unsigned left = bits(mask); left; left &= left - 1) code(__builtin_ctz(left));
}

template <class S, class... Masked>
KS_INLINE void store_each(S* data, Integers indices, Lanes<S> v, Masked... mask) {
    for_lanes([&](int lane) { data[indices[lane]] = v[lane]; }, mask...);
}

template <class S, class... Masked>
KS_INLINE void accumulate_each(S* data, Integers indices, Lanes<S> v, Masked... mask) {
    for_lanes([&](int lane) { data[indices[lane]] += v[lane]; }, mask...);
}

// A buffer of vectors, in which each lane has an index of its own.

template <class Vector>
Vector narrowed(Vector);
Floats narrowed(WideLanes);

template <class Vector, class... Masked>
KS_INLINE auto load_own(const Vector* data, Integers indices, Masked... mask) {
    decltype(narrowed(*data)) v{};
    for_lanes([&](int lane) { v[lane] = data[indices[lane]][lane]; }, mask...);
    return v;
}

template <class Stored, class Vector, class... Masked>
KS_INLINE void store_own(Stored* data, Integers indices, Vector v, Masked... mask) {
    for_lanes([&](int lane) { data[indices[lane]][lane] = v[lane]; }, mask...);
}

template <class Stored, class Vector, class... Masked>
KS_INLINE void accumulate_own(Stored* data, Integers indices, Vector v, Masked... mask) {
    for_lanes([&](int lane) { data[indices[lane]][lane] += v[lane]; }, mask...);
}

// At evenly spaced indices.

template <class S>
KS_INLINE Lanes<S> load_strided(const S* data, Integer stride) {
    return load_all(data, [&](int lane) { return lane * stride; });
}

template <class S>
KS_INLINE Lanes<S> load_strided(const S* data, Integer stride, Mask mask) {
    if (bits(mask) == (1u << width) - 1) return load_strided(data, stride);
    return by_lane<S>(mask, [&](int lane) { return data[lane * stride]; });
}

// A row is packed once and read many times, so this code need only be small.
template <class S>
[[gnu::noinline]] Lanes<S> load_to_pack(const S* data, Integer stride, Mask mask) {
    return load_strided(data, stride, mask);
}

template <class S, class... Masked>
KS_INLINE void store_strided(S* data, Integer stride, Lanes<S> v, Masked... mask) {
    for_lanes([&](int lane) { data[lane * stride] = v[lane]; }, mask...);
}

template <class S, class... Masked>
KS_INLINE void accumulate_strided(S* data, Integer stride, Lanes<S> v, Masked... mask) {
    for_lanes([&](int lane) { data[lane * stride] += v[lane]; }, mask...);
}

// At consecutive indices.

template <class S>
KS_INLINE Lanes<S> load(const S* data) {
    if constexpr (sizeof(S) == 1) {
        return load_strided(data, 1);
    } else if constexpr (is_wide<S>) {
        return *(const WideLanes*)data;
    } else {
        Lanes<S> v;
        __builtin_memcpy(&v, data, sizeof v);
        return v;
    }
}

template <class S>
KS_INLINE void store(S* data, Lanes<S> v) {
    if constexpr (sizeof(S) == 1)
        store_strided(data, 1, v);
    else if constexpr (is_wide<S>)
        *(WideLanes*)data = v;
    else
        __builtin_memcpy(data, &v, sizeof v);
}

struct VectorBytes {
    char bytes[KS_VECTOR_BYTES];
};

template <class S>
KS_INLINE Lanes<S> load(const S* data, Mask mask) {
#if defined(KS_AVX512) || defined(KS_AVX2)
    if constexpr (sizeof(S) == sizeof(Float)) {
        const VectorBytes& memory = *(const VectorBytes*)data;
        Lanes<S> v;
#if defined(KS_AVX512)
        unsigned short k = bits(mask);
        if constexpr (is_double)
            asm("vmovupd %1, %0 %{%2%} %{z%}" : "=v"(v) : "m"(memory), "Yk"(k));
        else
            asm("vmovups %1, %0 %{%2%} %{z%}" : "=v"(v) : "m"(memory), "Yk"(k));
#else
        asm("vmaskmovps %1, %2, %0" : "=x"(v) : "m"(memory), "x"(mask));
#endif
        return v;
    }
#endif
    return load_strided(data, 1, mask);
}

template <class S>
KS_INLINE void store(S* data, Lanes<S> v, Mask mask) {
#if defined(KS_AVX512)
    if constexpr (sizeof(S) == sizeof(Float)) {
        VectorBytes& memory = *(VectorBytes*)data;
        unsigned short k = bits(mask);
        if constexpr (is_double)
            asm("vmovupd %1, %0 %{%2%}" : "+m"(memory) : "v"(v), "Yk"(k));
        else
            asm("vmovups %1, %0 %{%2%}" : "+m"(memory) : "v"(v), "Yk"(k));
        return;
    }
#endif
    // AVX2 has a masked store, but on AMD's processors it costs as much as a dozen plain ones.
    bits(mask) == (1u << width) - 1 ? store(data, v) : store_strided(data, 1, v, mask);
}

template <class S, class... Masked>
KS_INLINE void accumulate(S* data, Lanes<S> v, Masked... mask) {
    if constexpr (!is_wide<S>)
        store(data, load(data, mask...) + v, mask...);
    else if ((... || any(~mask)))
        accumulate_strided(data, 1, v, mask...);
    else
        *(WideLanes*)data += v;
}

// At consecutive indices, downwards.

template <class Vector, int... lane>
KS_INLINE Vector reversed(Vector v) {
    if constexpr (sizeof...(lane) < width)
        return reversed<Vector, sizeof...(lane), lane...>(v);
    else
        return shuffle<lane...>(v, v);
}

template <class... Masked>
KS_INLINE Floats load_reversed(const Float* data, Masked... mask) {
    return reversed(load(data - (width - 1), reversed(mask)...));
}

template <class... Masked>
KS_INLINE void store_reversed(Float* data, Floats v, Masked... mask) {
    store(data - (width - 1), reversed(v), reversed(mask)...);
}

template <class... Masked>
KS_INLINE void accumulate_reversed(Float* data, Floats v, Masked... mask) {
    accumulate(data - (width - 1), reversed(v), reversed(mask)...);
}

// Rows, one for each lane.

// Swaps the blocks on either side of the diagonal of two rows of a matrix.
template <int block, class Vector, int... lane>
KS_INLINE void swap_blocks(Vector& upper, Vector& lower) {
    if constexpr (sizeof...(lane) < width) {
        swap_blocks<block, Vector, lane..., sizeof...(lane)>(upper, lower);
    } else {
        Vector top = shuffle<(lane & block ? width + lane - block : lane)...>(upper, lower);
        lower = shuffle<(lane & block ? width + lane : lane + block)...>(upper, lower);
        upper = top;
    }
}

template <int block = 1, class Vector>
KS_INLINE void transpose(Vector* rows) {
    if constexpr (block < width) {
        for_lanes([&](int k) { if (!(k & block)) swap_blocks<block>(rows[k], rows[k + block]); });
        transpose<2 * block>(rows);
    }
}

// Lane k of `count` vectors, which lie `step` apart, comes from the row at `k * stride`.
template <class S>
[[gnu::noinline]] void load_rows(Lanes<S>* vectors, Integer step, const S* data, Integer stride,
                                 Integer count, Mask mask) {
    const unsigned active = bits(mask);
    for (Integer start = 0; start < count; start += width) {
        const Mask columns = first_lanes(count - start);
        Lanes<S> rows[width];
        for_lanes([&](int k) {
            rows[k] = active >> k & 1 ? load(data + k * stride + start, columns) : Lanes<S>();
        });
        transpose(rows);
        for_lanes([&](int k) {
            if (start + k < count) store((S*)(vectors + (start + k) * step), rows[k]);
        });
    }
}

// Lane k of `count` vectors, which lie `step` apart, goes to the row at `k * stride`.
template <class S>
[[gnu::noinline]] void store_rows(S* data, Integer stride, const Lanes<S>* vectors, Integer step,
                                  Integer count, Mask mask) {
    const unsigned active = bits(mask);
    for (Integer start = 0; start < count; start += width) {
        Lanes<S> rows[width];
        for_lanes([&](int k) { rows[k] = vectors[min(start + k, count - 1) * step]; });
        transpose(rows);
        const Mask columns = first_lanes(count - start);
        for_lanes([&](int k) {
            if (!(active >> k & 1)) return;
            __builtin_prefetch(data + (k + 4 * width) * stride + start, 1);
            store(data + k * stride + start, rows[k], columns);
        });
    }
}

}  // namespace ks
