// Discrete Fourier transforms, in double precision whatever a Float is: see fourier.ks.
#pragma once

#include "../split.h"
#include "arrays.h"
#include "fourier_library.h"

namespace ks::fourier {

using library::Transform;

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

    Float* start(Integer line, Integer part) const {
        return first + part * count * length + line / stride * stride * length + line % stride;
    }

    // The library has the parts of a number side by side.
    void read(Integer line, double* numbers) const {
        for (Integer part = 0; part < parts; ++part) {
            const Float* const from = start(line, part);
            for (Integer j = 0; j < length; ++j) numbers[j * parts + part] = from[j * stride];
        }
    }
    void write(Integer line, const double* numbers) const {
        for (Integer part = 0; part < parts; ++part) {
            Float* const to = start(line, part);
            for (Integer j = 0; j < length; ++j) to[j * stride] = Float(numbers[j * parts + part]);
        }
    }
};

// The first term of a real vector's transform is real, and so is the last if n is even. The library
// counts each of the others twice, for its conjugate, so the transpose of `from_real` halves them.
inline void mend_ends(double* terms, Integer n, double weight) {
    for (Integer k = 2; weight != 1 && k <= n + n % 2 - 1; ++k) terms[k] *= weight;
    terms[1] = terms[n % 2 ? 1 : n + 1] = 0;
}

[[gnu::noinline]] inline void transform(Context& outer, Transform kind, Integer n, Lines target, Lines source,
                                        Site site) {
    const Split team(outer, 0, source.count, 1, 30.0 * n * source.count, 0);
    team.run(outer, [&](Context& ctx, int part) {
        Scratch scratch{ctx, site};
        double *const x = scratch.alloc<double>(2 * n), *const y = scratch.alloc<double>(2 * n);
        for (Integer line = team.edge(part); line < team.edge(part + 1); ++line) {
            source.read(line, x), ctx.spend(16 * n);
            if (kind == Transform::to_real) mend_ends(x, n, 0.5);
            if (!library::transform(kind, y, x, int(n))) fail(site, "out of memory");
            if (kind == Transform::from_real) mend_ends(y, n, 1);
            target.write(line, y);
        }
    });
}

template <int rank>
Integer length_of(const Array<rank, Float>& z, Integer parts, Integer axis, Site site) {
    return check_same_size(z.dim[0], parts, site), check_index(axis, rank - 1, site), z.dim[axis + 1];
}

template <class Tensor>
Tensor transformed(Context& ctx, Transform kind, const Tensor& z, Integer axis, Integer n, Site site) {
    if (n < 1 || n > 1 << 29) fail(site, "a Fourier transform cannot have the size %ld", n);
    Tensor result = z;
    result.dim[0] = kind == Transform::to_real ? 1 : 2;
    result.dim[axis + 1] = kind == Transform::from_real ? n / 2 + 1 : n;
    const Integer total = volume(result, site);
    result.data = ctx.heap.alloc<Float>(total, site);
    if (total) transform(ctx, kind, n, {result, axis}, {z, axis}, site);
    return result;
}

template <class Tensor>
Tensor along(Context& ctx, const Tensor& z, Integer axis, bool backward, Site site) {
    const Transform kind = backward ? Transform::backward : Transform::forward;
    return transformed(ctx, kind, z, axis, length_of(z, 2, axis, site), site);
}

template <class Tensor>
Tensor half_spectrum(Context& ctx, const Tensor& x, Integer axis, Site site) {
    return transformed(ctx, Transform::from_real, x, axis, length_of(x, 1, axis, site), site);
}

template <class Tensor>
Tensor real_waves(Context& ctx, const Tensor& z, Integer axis, Integer n, Site site) {
    check_same_size(length_of(z, 2, axis, site), n / 2 + 1, site);
    return transformed(ctx, Transform::to_real, z, axis, n, site);
}

}  // namespace ks::fourier
