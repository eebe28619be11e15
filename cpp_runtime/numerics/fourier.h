// Discrete Fourier transforms, in double precision whatever a Float is: see fourier.ks.
#pragma once

#include "arrays.h"
#include "fourier_library.h"

namespace ks {

using library::Transform;

// The real parts and, unless the transform is `to_real`, a second row of the imaginary ones.
[[gnu::noinline]] inline Matrix fourier(Context& ctx, Integer number, Integer n, const Vector& real,
                                        const Vector& imaginary, Site site) {
    check_index(number, 4, site);
    if (n < 1 || n > 1 << 29) fail(site, "a Fourier transform cannot have the size %ld", n);
    const Transform kind = Transform(number);
    const bool from_real = kind == Transform::from_real, to_real = kind == Transform::to_real;
    const Integer given = to_real ? n / 2 + 1 : n, found = from_real ? n / 2 + 1 : n;
    const Integer parts = 2 - to_real;
    check_same_size(real.dim[0], given, site), check_same_size(imaginary.dim[0], given, site);
    const Matrix result = new_array(ctx, site, parts, found);
    Scratch scratch{ctx, site};
    double *const source = scratch.alloc<double>(2 * given), *const target = scratch.alloc<double>(2 * n);
    for (Integer j = 0; j < given; ++j)
        if (from_real)
            source[j] = data(real)[j];
        else
            source[2 * j] = data(real)[j], source[2 * j + 1] = data(imaginary)[j];
    // The first term of a real vector's transform is real, and so is the last if n is even.
    const Integer last = n % 2 ? 0 : n / 2;
    if (to_real) source[1] = source[2 * last + 1] = 0;
    ctx.spend(16 * n);
    if (!library::transform(kind, target, source, int(n))) fail(site, "out of memory");
    if (from_real) target[1] = target[2 * last + 1] = 0;
    for (Integer part = 0; part < parts; ++part)
        for (Integer k = 0; k < found; ++k)
            data(result)[part * found + k] = Float(target[k * parts + part]);
    return result;
}

}  // namespace ks
