// Banded systems, by LAPACK: see banded.ks.
#pragma once

#include "lapack.h"

namespace ks {

[[gnu::noinline]] inline Matrix band_solved(Context& ctx, const Matrix& bands, Integer above,
                                            const Matrix& b, bool strong, Site site) {
    const Integer n = lapack::size(b.dim[0], site), m = lapack::size(b.dim[1], site);
    const Integer count = bands.dim[0], below = count - 1 - above;
    check_index(above, count, site), check_same_size(bands.dim[1], n, site);
    const Matrix result = new_array(ctx, site, n, m);
    if (n == 0 || m == 0) return result;
    Scratch scratch{ctx, site};
    Float* const x = transposed(scratch.alloc(n * m), n, data(b), m, n, m);
    int singular;
    ctx.spend(n * count * (count + m));
    if (above == 1 && below == 1) {
        Float* const d = copied(scratch.alloc(3 * n), data(bands), 3 * n);
        lapack::gtsv(n, m, d + 2 * n, d + n, d + 1, x, n, singular);
    } else {
        const Integer stride = lapack::size(count + below, site);  // pivoting fills in more bands
        Float* const columns = cleared(scratch.alloc(stride * n), stride * n);
        transposed(columns + below, stride, data(bands), n, count, n);
        lapack::gbsv(n, below, above, m, columns, stride, scratch.alloc<int>(n), x, n, singular);
    }
    if (singular) fail(site, "the matrix is singular");
    transposed(data(result), m, x, n, m, n);
    for (Integer j = 0; strong && j < m; ++j) {  // a column of zeros stays so, whatever the matrix
        Integer i = 0;
        while (i < n && data(b)[i * m + j] == 0) ++i;
        if (i == n)
            while (i--) data(result)[i * m + j] = 0;
    }
    return result;
}

}  // namespace ks
