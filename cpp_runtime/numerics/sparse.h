// Sparse systems: see `prelude/numerics/sparse.ks`. SciPy's SuperLU factorises the matrix. Its
// factors are copied out, so solving with them needs no Python.
#pragma once

#include "elimination.h"
#include "hosted.h"

namespace ks::sparse {

using Indices = Array<1, Integer>;

constexpr Integer small = 100;  // up to here, dense elimination is quicker than a call of Python

inline Matrix as_dense_factors(const Indices& factors, Integer n) {
    return view<2>((Float*)factors.data, n + 1, n + 1);
}

inline Indices dense_factors(Context& ctx, const Vector& values, const Indices& indices,
                             const Indices& starts, Site site) {
    const Integer n = starts.dim[0] - 1;
    Scratch room{ctx, site};
    Float* const dense = cleared(room.alloc(n * n), n * n);
    for (Integer i = 0; i < n; ++i)
        for (Integer k = data(starts)[i]; k < data(starts)[i + 1]; ++k)
            dense[i * n + data(indices)[k]] += data(values)[k];
    const Matrix lu = eliminated(ctx, view<2>(dense, n, n), site);
    for (Integer i = 0; i < n; ++i)
        if (data(lu)[i * (n + 2)] == 0) fail(site, "the matrix is singular");
    return view<1>((Integer*)lu.data, ((n + 1) * (n + 1) * Integer(sizeof(Float)) + 7) / 8);
}

// SuperLU takes columns, so it is given the transpose, M. An order that keeps to the diagonal has
// much less fill, if the pivots may stay there; and it is quick to find unless a row is long.
constexpr const char* factorising = R"(
import ctypes
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

def read(address, count, dtype):
    return np.frombuffer(ctypes.string_at(address, count * np.dtype(dtype).itemsize), dtype)

def factorise(parts, n, count, values, width, indices, starts):
    values = read(values, count, f"f{width}").astype("f8")
    pattern = read(indices, count, "i8").astype("i4"), read(starts, n + 1, "i8").astype("i4")
    m = sparse.csc_matrix((values, *pattern), shape=(n, n))
    m.sum_duplicates()
    lengths = np.diff(m.indptr)
    is_dominant = (abs(m.data) <= 10 * np.repeat(abs(m.diagonal()), lengths)).all()
    options = {}
    if is_dominant and max(lengths.max(), np.bincount(m.indices, minlength=1).max()) < 1000:
        options = dict(permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.1, options={"SymmetricMode": True})
    try:
        lu = splu(m, **options)
    except RuntimeError as error:
        if "singular" in str(error):
            return 0
        raise
    lower, upper = lu.L, lu.U
    numbers = upper.diagonal(), lower.data, upper.data
    places = lower.indptr, upper.indptr, lu.perm_r, lu.perm_c, lower.indices, upper.indices
    parts[0] = [np.array([lower.nnz, upper.nnz], "i8"), *numbers, *(np.asarray(x, "i4") for x in places)]
    return sum(part.nbytes for part in parts[0])

def write(parts, address):
    for part in map(np.ascontiguousarray, parts[0]):
        ctypes.memmove(address, part.ctypes.data, part.nbytes)
        address += part.nbytes
)";

// Empty if the matrix is, or if it holds what is not finite.
[[gnu::noinline]] inline Indices factors(Context& ctx, const Vector& values, const Indices& indices,
                                         const Indices& starts, Site site) {
    const Integer n = starts.dim[0] - 1, count = values.dim[0];
    if ((n | count) >> 31) fail(site, "SuperLU takes fewer than 2^31 rows and entries");
    if (data(starts)[0]) fail(site, "the first row starts at %ld, not 0", data(starts)[0]);
    for (Integer i = 0; i < n; ++i) check_extent(data(starts)[i + 1] - data(starts)[i], site);
    for (Integer k = 0; k < count; ++k) check_index(data(indices)[k], n, site);
    if (n == 0 || !all_finite(data(values), count)) return new_array<Integer>(ctx, site, 0l);
    if (n <= small) return dense_factors(ctx, values, indices, starts, site);

    static python::Object* scope;
    struct Parts {
        Context& ctx;
        python::Object* held = nullptr;
        ~Parts() { python::run(ctx, [&] { python::release(held); }); }
    } parts{ctx};
    auto run = [&](auto work) {
        const python::Failure failure = python::run(ctx, work);
        if (*failure.cause) fail(site, "SciPy's SuperLU could not run: %s", failure.cause);
    };
    Integer bytes = 0;
    run([&] {
        if (!scope && !(scope = python::scope_of(factorising))) return;
        python::Object* const size =
            python::call(python::dict_item(scope, "factorise"), "Ollkikk", parts.held = python::new_dict(),
                         n, count, values.data, int(sizeof(Float)), indices.data, starts.data);
        if (size) bytes = python::as_long(size), python::release(size);
    });
    if (!bytes) fail(site, "the matrix is singular");
    const Indices packed = new_array<Integer>(ctx, site, (bytes + 7) / 8);
    run([&] { python::release(python::call(python::dict_item(scope, "write"), "Ok", parts.held, packed.data)); });
    return packed;
}

// A triangle, by columns. Its entries on the diagonal are passed over.
struct Triangle {
    const double* values;
    const int *starts, *rows;

    void eliminate(Integer j, double* x) const {
        const double known = x[j];
        for (int k = starts[j]; k < starts[j + 1]; ++k) x[rows[k]] -= values[k] * known;
        x[j] = known;
    }
    void substitute(Integer j, double* x) const {
        double rest = x[j];
        x[j] = 0;
        for (int k = starts[j]; k < starts[j + 1]; ++k) rest -= values[k] * x[rows[k]];
        x[j] = rest;
    }
};

// The factors are those of M = Aᵀ, with its rows and columns moved: Pr M Pc = L U.
[[gnu::noinline]] inline Vector solution(Context& ctx, const Indices& factors, const Vector& b,
                                         bool transposed, Site site) {
    const Integer n = b.dim[0];
    if (factors.dim[0] && n <= small) {
        const Matrix column = view<2>(data(b), n, 1l);
        return view<1>(data(solved(ctx, as_dense_factors(factors, n), column, transposed, false, site)), n);
    }
    const Vector result = new_array(ctx, site, n);
    if (!factors.dim[0]) {  // a zero wins, since b may be a derivative
        bool is_zero = true;
        for (Integer i = 0; i < n; ++i) is_zero &= data(b)[i] == 0;
        for (Integer i = 0; i < n; ++i) data(result)[i] = is_zero ? 0 : __builtin_nan("");
        return result;
    }
    const Integer below = data(factors)[0], above = data(factors)[1];
    const double* const pivots = (const double*)(data(factors) + 2);
    const int *const starts = (const int*)(pivots + n + below + above), *const row_order = starts + 2 * (n + 1),
              *const column_order = row_order + n;
    const Triangle lower{pivots + n, starts, column_order + n},
        upper{lower.values + below, starts + n + 1, lower.rows + below};
    const int *const from = transposed ? row_order : column_order, *const to = transposed ? column_order : row_order;

    Scratch room{ctx, site};
    double* const x = room.alloc<double>(n);
    ctx.spend(below + above);
    for (Integer i = 0; i < n; ++i) x[from[i]] = data(b)[i];
    if (transposed) {
        for (Integer j = 0; j < n; ++j) lower.eliminate(j, x);
        for (Integer j = n; j--;) x[j] /= pivots[j], upper.eliminate(j, x);
    } else {
        for (Integer j = 0; j < n; ++j) upper.substitute(j, x), x[j] /= pivots[j];
        for (Integer j = n; j--;) lower.substitute(j, x);
    }
    for (Integer i = 0; i < n; ++i) data(result)[i] = Float(x[to[i]]);
    return result;
}

}  // namespace ks::sparse
