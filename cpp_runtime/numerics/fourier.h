// Discrete Fourier transforms, in double precision whatever a Float is: see fourier.ks.
#pragma once

#include "../split.h"
#include "arrays.h"
#include "fourier_library.h"

namespace ks::fourier {

using library::pack;
using library::Pack;

// The vectors that lie along one axis of a tensor, whose first axis holds the parts of its numbers.
struct Lines {
    Float* first;
    Integer parts, count, length, stride;

    template <int rank>
    Lines(const Array<rank, Float>& z, Integer axis)
        : first(data(z)), parts(z.dim[0]), count(1), length(z.dim[axis + 1]), stride(1) {
        for (Integer k = 1; k < rank; ++k) {
            if (k != axis + 1) count *= z.dim[k];
            if (k > axis + 1) stride *= z.dim[k];
        }
    }

    // Pairs each number of some lines with its place in the library's packs. The backward
    // transform is the forward one, between numbers whose parts are swapped.
    template <class F>
    KS_INLINE void pair(Integer line, Integer lines, Pack* packs, bool is_one, bool backward, F both) const {
        const Integer step = stride, whole = is_one ? length / pack : length;
        const Integer hop = is_one ? pack * step : step;
        for (Integer part = 0; part < parts; ++part) {
            const int side = part ^ backward;
            Float* starts[pack];  // of the lanes; spare ones repeat the last line
#pragma GCC unroll 8
            for (Integer l = 0; l < pack; ++l) {
                const Integer own = line + min(l, lines - 1);
                starts[l] = first + (part * count + own / step * step) * length + own % step + is_one * l * step;
            }
            for (Integer j = 0; j < whole; ++j)
#pragma GCC unroll 8
                for (Integer l = 0; l < pack; ++l) both(starts[l][j * hop], packs[j].part[side][l]);
            for (Integer l = 0; is_one && l < length % pack; ++l) both(starts[0][whole * hop + l * step], packs[whole].part[side][l]);
        }
    }
};

// The source is filled up with zeros to n complex numbers, and the target takes what it has room for.
[[gnu::noinline]] inline void transform(Context& outer, Integer n, bool backward, Lines target, Lines source,
                                        Site site) {
    const bool is_one = n > 1 << 14 || (n > 256 && source.count < pack / 2);
    const Integer step = is_one ? 1 : pack, packs = is_one ? (n + pack - 1) / pack : n;
    const Split team(outer, 0, (source.count + step - 1) / step, 1, 80.0 * packs * source.count / step, 0);
    team.run(outer, [&](Context& ctx, int part) {
        Scratch scratch{ctx, site};
        Pack *const x = scratch.alloc<Pack>(packs), *const y = scratch.alloc<Pack>(packs);
        const Integer filled = source.parts == 1 ? 0 : is_one ? source.length / pack : source.length;
        for (Integer j = filled; j < packs; ++j) x[j] = Pack();
        for (Integer line = team.edge(part) * step; line < team.edge(part + 1) * step; line += step) {
            const Integer lines = min(step, source.count - line);
            source.pair(line, lines, x, is_one, backward, [](Float& own, double& packed) { packed = own; });
            // The first term of a real vector's transform is real, and so is the last if n is even.
            auto clear_imaginary_ends = [&](Pack* z) {
                const Integer ends[] = {0, n % 2 ? 0 : n / 2};
                for (Integer j : ends)
                    for (int l = 0; l < step; ++l) z[is_one ? j / pack : j].part[!backward][is_one ? j % pack : l] = 0;
            };
            if (target.parts == 1) clear_imaginary_ends(x);
            ctx.spend(16 * n);
            if (!library::transform(y, x, int(n), is_one)) fail(site, "out of memory");
            if (source.parts == 1) clear_imaginary_ends(y);
            target.pair(line, lines, y, is_one, backward, [](Float& own, double& packed) { own = Float(packed); });
        }
    });
}

template <int rank>
Integer length_of(const Array<rank, Float>& z, Integer parts, Integer axis, Site site) {
    return check_same_size(z.dim[0], parts, site), check_index(axis, rank - 1, site), z.dim[axis + 1];
}

// The result has so many parts, and so many numbers along the axis.
template <class Tensor>
Tensor transformed(Context& ctx, const Tensor& z, Integer axis, Integer n, bool backward, Integer parts,
                   Integer length, Site site) {
    if (n < 1 || n > 1 << 28) fail(site, "a Fourier transform cannot have the size %ld", n);
    Tensor result = z;
    result.dim[0] = parts, result.dim[axis + 1] = length;
    const Integer total = volume(result, site);
    result.data = ctx.heap.alloc<Float>(total, site);
    if (total) transform(ctx, n, backward, {result, axis}, {z, axis}, site);
    return result;
}

template <class Tensor>
Tensor along(Context& ctx, const Tensor& z, Integer axis, bool backward, Site site) {
    const Integer n = length_of(z, 2, axis, site);
    return transformed(ctx, z, axis, n, backward, 2, n, site);
}

template <class Tensor>
Tensor half_spectrum(Context& ctx, const Tensor& x, Integer axis, Site site) {
    const Integer n = length_of(x, 1, axis, site);
    return transformed(ctx, x, axis, n, false, 2, n / 2 + 1, site);
}

template <class Tensor>
Tensor real_waves(Context& ctx, const Tensor& z, Integer axis, Integer n, Site site) {
    check_same_size(length_of(z, 2, axis, site), n / 2 + 1, site);
    return transformed(ctx, z, axis, n, true, 1, n, site);
}

}  // namespace ks::fourier
