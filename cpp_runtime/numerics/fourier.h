// Discrete Fourier transforms: see fourier.ks. The code is in `../fourier_definitions.h`.
#pragma once

#include "arrays.h"

namespace ks::fourier {

// Complex numbers, with their real parts in one array and their imaginary parts in another.
struct Parts {
    Float *real, *imaginary;

    Parts operator+(Integer offset) const { return {real + offset, imaginary + offset}; }

    // The backward transform is the forward one, between numbers whose parts are swapped.
    Parts swapped() const { return {imaginary, real}; }
};

// So many matrices, each column of which is transformed. None is empty.
struct Stack {
    Integer count, n, columns;
};

void transform(Context&, Parts target, Parts source, Stack, Site);

// The first n / 2 + 1 terms of the transform of real numbers; and the transpose of that map.
void from_real(Context&, Parts target, const Float* source, Stack, Site);
void to_real(Context&, Float* target, Parts source, Stack, Site);

// A tensor's first axis holds its parts: one if it is real, and two if it is complex.
template <int rank>
Parts parts_of(const Array<rank, Float>& z, Site site) {
    return {data(z), data(z) + volume(z, site) / 2};
}

// Runs `code` on a result like z, but with so many parts and so many numbers along the axis.
template <int rank, class F>
Array<rank, Float> filled(Context& ctx, Array<rank, Float> z, Integer axis, Integer n, Integer parts,
                          Integer length, Site site, F code) {
    if (n < 1) fail(site, "a Fourier transform cannot have the size %ld", n);
    z.dim[0] = parts, z.dim[axis + 1] = length;
    const Integer total = volume(z, site);
    z.data = ctx.heap.alloc<Float>(total, site);
    Integer count = 1;
    for (Integer k = 1; k <= axis; ++k) count *= z.dim[k];
    if (total) code(z, Stack{count, n, total / parts / count / length});
    return z;
}

template <int rank>
Integer length_of(const Array<rank, Float>& z, Integer parts, Integer axis, Site site) {
    return check_same_size(z.dim[0], parts, site), check_index(axis, rank - 1, site), z.dim[axis + 1];
}

template <class Tensor>
[[gnu::noinline]] Tensor along(Context& ctx, const Tensor& z, Integer axis, bool backward, Site site) {
    const Integer n = length_of(z, 2, axis, site);
    return filled(ctx, z, axis, n, 2, n, site, [&](const Tensor& result, Stack stack) {
        const Parts y = parts_of(result, site), x = parts_of(z, site);
        transform(ctx, backward ? y.swapped() : y, backward ? x.swapped() : x, stack, site);
    });
}

template <class Tensor>
[[gnu::noinline]] Tensor half_spectrum(Context& ctx, const Tensor& x, Integer axis, Site site) {
    const Integer n = length_of(x, 1, axis, site);
    return filled(ctx, x, axis, n, 2, n / 2 + 1, site, [&](const Tensor& result, Stack stack) {
        from_real(ctx, parts_of(result, site), data(x), stack, site);
    });
}

template <class Tensor>
[[gnu::noinline]] Tensor real_waves(Context& ctx, const Tensor& z, Integer axis, Integer n, Site site) {
    check_same_size(length_of(z, 2, axis, site), n / 2 + 1, site);
    return filled(ctx, z, axis, n, 1, n, site, [&](const Tensor& result, Stack stack) {
        to_real(ctx, data(result), parts_of(z, site), stack, site);
    });
}

}  // namespace ks::fourier
