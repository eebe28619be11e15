"""Calls of NumPy, `math` and SciPy. `drawn_arguments` says what each parameter stands for."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre
from scipy import fft, integrate, linalg, optimize, sparse
from scipy.sparse.linalg import factorized
from scipy.spatial import distance

HALVED = np.vectorize(lambda z: z / 2, [np.int16])


def set_flat(m, v, p):
    m.flat[:: m.shape[1] + 1] = p
    m.flat[1:] = v
    return m.flat[0], m.flat[1::2], len(m.flat)


def joined_in_a_loop(v, n):
    parts, rows = [], []
    for i in range(n + 1):
        parts.append(v[:i] * i)
        rows.append(v * i)
    return np.concatenate(parts), np.hstack(parts), np.stack(rows, 1), np.vstack(rows)


CREATION = [
    lambda a, n: (np.array(a), np.asarray(a), np.asanyarray(a, float), np.zeros((n, 2), a.dtype)),
    lambda n: (np.empty(n).shape, np.ndarray((n, 2), int).dtype),
    lambda n, p, order: (np.full((n, 2), p, order=order), np.ones((2, n), int, order)),
    lambda a: tuple(f(2, device=a.device) for f in (np.zeros, np.ones, np.arange, np.eye)),
    lambda v, n: np.full((n, len(v)), v),
    lambda a, p, thin: (np.full_like(a, abs(p)), np.full_like(a, thin, complex)),
    lambda a, order: (np.zeros_like(a, order=order), np.ones_like(a, float, shape=(2, 3))),
    lambda a: np.empty_like(a, subok=False).shape,
    lambda a: (np.copy(a), a.copy(), a.astype(complex), np.astype(a, a.dtype, copy=False)),
    lambda a: (np.ascontiguousarray(a), np.asfortranarray(a).sum(0)),
    lambda odd: np.asarray_chkfinite(odd[:1]),
    lambda r, n: np.fromiter((z * z for z in r), float, n - 1),
    lambda a: (np.require(a, a.dtype, "C"), np.require(a, complex, ["OWNDATA", "W"])),
    lambda n, p: np.fromfunction(lambda i, j, by: i * by + j, (n, 3), by=p),
    lambda n, k: (np.arange(n), np.arange(k, n, 2), np.arange(n, k, -1, dtype=np.float32)),
    lambda p, n: (np.arange(p, n + 0.1, 0.37), np.arange(0.5, n, 1.5, dtype=int)),
    lambda p, q, n, flag: np.linspace(p, q, n, flag),
    lambda k, n, flag: np.linspace(k, 8, n + 2, flag, retstep=True),
    lambda v, w, n, flag: np.linspace(v, w, n, flag, axis=-1),
    lambda k: np.linspace(k, 5, 5, dtype=int),
    lambda p, q, n, flag: np.logspace(p, q, n, flag, 2.0),
    lambda p, n, flag: np.geomspace(p, 9 * p, n, flag),
    lambda v, u, flag: np.meshgrid(v, u, sparse=flag),
    lambda v, u, r: np.meshgrid(v, u, r, indexing="ij"),
    lambda n, j, flag: np.indices((n, j), sparse=flag),
    lambda n, p: (np.mgrid[0:n, 1:4], np.mgrid[0:p:4j], np.ogrid[:n, -1:p:3j]),
    lambda n: (np.bartlett(n), np.hanning(n), np.hamming(n), np.blackman(n)),
]

SHAPES = [
    lambda a: (a.shape, a.ndim, a.size, a.dtype, a.itemsize, a.nbytes),
    lambda a, axis: (np.shape(a), np.ndim(a), np.size(a, axis), np.result_type(a, 1.0)),
    lambda a: (a.tolist(), a.sum().item()),
    lambda a, order: (a.reshape(-1, 1), a.flatten(order), a.ravel()),
    lambda a: (np.reshape(a, (1, -1)), np.ravel(a)),
    lambda v: (np.ravel(v, "K"), v[::-1].flatten("A")),
    lambda t: (t.T, t.transpose(1, 0, 2), np.transpose(t, (2, 0, 1))),
    lambda t: (t.mT, np.matrix_transpose(t)),
    lambda a: a.fill(3),
    lambda a: a.view(),
    lambda a, axes: np.flip(a, axes),
    lambda m: (np.flipud(m), np.fliplr(m)),
    lambda t, k: np.rot90(t, k, (2, 0)),
    lambda a, axis: np.moveaxis(a, axis, 0),
    lambda t: np.moveaxis(t, (0, 1), (-1, 0)),
    lambda a, axis: (np.swapaxes(a, axis, 0), a.swapaxes(-1, axis)),
    lambda t, k, n: np.rollaxis(t, k, n),
    lambda a, axis: (np.expand_dims(a, axis), np.expand_dims(a, (0, -1))),
    lambda a: (np.squeeze(a), a[None].squeeze(0)),
    lambda a, p: (np.atleast_1d(p), np.atleast_2d(a, p), np.atleast_3d(a)),
    lambda a, thin: np.broadcast_to(thin, np.broadcast_shapes(a.shape, thin.shape)),
    lambda a, thin: [z + z for z in np.broadcast_arrays(a, thin)],
    lambda a, n, axis: sliding_window_view(a, n, axis),
    lambda m: sliding_window_view(m, (2, 1)),
]

JOINING = [
    lambda a, b, maybe_axis: np.concatenate((a, b, a), maybe_axis),
    lambda v, u: (np.concat([v, [1, 2], u], dtype=complex), np.append(v, u), np.append(v, 2)),
    lambda m: np.concatenate(m),
    lambda r, rising: np.concatenate((r[1:], r[:1]), out=rising),
    joined_in_a_loop,
    lambda a, b, axis: np.stack([a, b], axis),
    lambda a, b: (np.vstack((a, b)), np.hstack((a, b)), np.dstack((a, b))),
    lambda v, s, p: (np.column_stack((v, s)), np.hstack((p, v))),
    lambda s, m, p: (np.block([[s, m.T], [m, m @ m.T]]), np.block([p, s[0]])),
    lambda v, w, n: (np.r_[0, v, 1:n], np.r_[1.5, w], np.c_[v, w]),
    lambda a, n, axis: np.array_split(a, n, axis),
    lambda a, k, axis: np.split(a, [1, k], axis),
    lambda t: (np.hsplit(t, [1]), np.vsplit(t, 1), np.dsplit(t, 3)),
    lambda t: np.unstack(t, axis=2),
    lambda a, n: (np.tile(a, n), np.tile(a, (2, 1, n))),
    lambda a, n, maybe_axis: (np.repeat(a, n, maybe_axis), a.repeat(1)),
    lambda m, counts: np.repeat(m, counts, 1),
    lambda a, n: np.resize(a, (n, 3)),
    lambda a, k, axes: np.roll(a, k, axes),
    lambda m, k, n: np.roll(m, (k, n), (1, 0)),
    lambda a, k, maybe_axis: np.delete(a, k, maybe_axis),
    lambda v, r: (np.delete(v, np.s_[::2]), np.delete(v, r > 0), np.delete(v, [0, -1, 0])),
    lambda a, k, maybe_axis: np.insert(a, k, 3, maybe_axis),
    lambda m, v, k: (np.insert(m, k, v, 0), np.insert(v, [1, 0, 1], [4, 5, 6])),
    lambda v: np.trim_zeros(v * (v > 0)),
    lambda a, n: np.pad(a, n),
    lambda m, n, p: np.pad(m, ((n, 1), (0, 2)), constant_values=((1, abs(p)), (3, 4))),
    lambda a, n, j: (np.pad(a, (n, j), "edge"), np.pad(a, np.array([j, n]), "wrap")),
    lambda a, n, j: (np.pad(a, (n, j), "reflect"), np.pad(a, [(j, n)], "symmetric")),
    lambda m, n: (np.pad(m, n, "maximum"), np.pad(m, 1, "minimum"), np.pad(m, 1, "mean")),
    lambda x, n, p: np.pad(x, (n, 2), "linear_ramp", end_values=(p, 1)),
]

INDEXING = [
    lambda a, at, maybe_axis, mode: np.take(a, 2 * at[..., 0], maybe_axis, mode=mode),
    lambda t, v: (t.take(1, 2), np.take(np.append(v, 1), 0)),
    lambda m, r: (np.compress(r > 0, m, 1), m.compress([False, True])),
    lambda a, b: np.extract(b, a),
    lambda a, at, axis: np.take_along_axis(a, at, axis),
    lambda a, at, axis: np.put_along_axis(a, at, a[::-1].copy(), axis) or a,
    lambda a, at, v, mode: np.put(a.T, at, v, mode) or a.put(0, 1) or a,
    lambda a, mask, v: np.place(a, mask, v) or a,
    lambda a, mask, v: np.putmask(a, mask, v) or a,
    lambda a, thin, mask: np.copyto(a, thin, where=mask) or a,
    lambda a: np.copyto(a, 1),
    set_flat,
    lambda a, thin, at, mode: np.choose(at, [a, thin, 2], mode=mode),
    lambda m, counts: counts.choose(m, mode="wrap"),
    lambda a, x, thin: np.select([x > 1, x > 0], [a, thin], 7),
    lambda x, p: np.piecewise(x, [x < 0, x > 1], [lambda z: np.sqrt(-z), p, np.exp]),
    lambda a, axis: np.apply_along_axis(lambda row, by: row[0] * by, axis, a, 2),
    lambda t: np.apply_over_axes(np.sum, t, (0, -1)),
    lambda x, thin: np.vectorize(lambda z, by: z * by if z > 0 else -z)(x, by=thin),
    lambda x: (HALVED(x), np.vectorize(math.modf)(x)),
    lambda a, axis: np.apply_along_axis(lambda row: np.outer(row, row[:2]), axis, a),
    lambda a: (np.nonzero(a), a.nonzero(), np.where(a), np.flatnonzero(a), np.argwhere(a)),
    lambda s, r: (s[np.ix_(r > 0, [0, -1])], s[np.index_exp[1:]]),
    lambda counts, n, order: np.unravel_index(counts * n, (4, 2, 3), order),
    lambda n: np.unravel_index(n, (3, 3)),
    lambda counts, mode, order: np.ravel_multi_index((counts, counts * 2), (4, 5), mode, order),
    lambda s, n: (np.diag_indices(n, 3), s[np.diag_indices_from(s)]),
]

MATRICES = [
    lambda n, j, k: (np.eye(n), np.eye(n, j, k, int), np.identity(n, bool), np.tri(n, j, k)),
    lambda a, k: (np.tril(a, k), np.triu(a, k)),
    lambda n, j, k: (np.tril_indices(n, k), np.triu_indices(n, k, j)),
    lambda m, k: (np.tril_indices_from(m, k), np.triu_indices_from(m, k)),
    lambda m, v, k: (np.diag(m, k), np.diag(v, k), np.diagflat(m, k)),
    lambda t, k: (np.diagonal(t, k, 2, 0), t.diagonal()),
    lambda m, s, v: (np.fill_diagonal(m, v), np.fill_diagonal(s, 1), m, s),
    lambda m, v: np.fill_diagonal(m, v, True),
    lambda t, k: (np.trace(t, k, 1, 2), t[..., 0].trace(dtype=complex)),
    lambda v, n, flag: (np.vander(v), np.vander(v, n, flag)),
]

PRODUCTS = [
    lambda m, s, t, w: (np.dot(m, w), m.dot(t), np.matmul(s, t), w @ s),
    lambda m, s, w: (np.einsum("ij,jk", m, s), np.einsum("ij,jk,k->i", m, s, w, optimize=True)),
    lambda s: (np.einsum("ii", s), np.einsum("ii->i", s)),
    lambda a, thin: (np.einsum("...i,...->i...", a[..., None], thin), np.einsum("i...->...", a)),
    lambda t: (np.einsum("kji", t), np.einsum("ijk,ilk->jl", t, t, dtype=complex)),
    lambda t, w: (np.einsum(t, [..., 30, 1], w, [30]), np.einsum(t, range(3), (2, 0))),
    lambda m, t: (np.tensordot(m, t), np.tensordot(m, t, (1, 1)), np.tensordot(m, m, 0)),
    lambda t: np.tensordot(t, t.T, ([2, 0], [0, 2])),
    lambda m, w, p: (np.inner(m, w), np.inner(m, m), np.inner(w, p)),
    lambda a, b, u: (np.vdot(a, b), np.outer(a, u)),
    lambda a, s: np.kron(a, s),
    lambda t: (np.cross(t, t[0, ::-1], axisc=0), np.cross(t[0, 0], [1, 2, 3])),
    lambda p, q: np.cross([p, 1], [2, q]),
    lambda t: np.cross(t.T, t.T[::-1], axis=0),
    lambda a, b, axis: np.vecdot(a, b, axis=axis),
    lambda m, w, t: (np.matvec(m, w), np.vecmat(w, t)),
]

REDUCTIONS = [
    lambda a, axes, flag: (np.sum(a, axes, keepdims=flag), a.prod(axes, keepdims=flag)),
    lambda a, axes, mask: (a.sum(axes, initial=2, where=mask), np.prod(a, axes, complex)),
    lambda a, axes, flag: (np.max(a, axes, keepdims=flag), np.min(a, axes), np.ptp(a, axes)),
    lambda a, axes, mask: (a.max(axes, initial=1, where=mask), a.min(axes, initial=0)),
    lambda holes, axes: (np.amax(holes, axes), np.amin(holes, axes)),
    lambda a, axes, mask: (np.any(a, axes), np.all(a, axes), a.any(), a.all(axes, where=mask)),
    lambda m, r: np.sum(m, 0, out=r),
    lambda a, axes, flag: np.count_nonzero(a, axes, keepdims=flag),
    lambda a, maybe_axis, flag: (np.argmax(a, maybe_axis, keepdims=flag), a.argmin(maybe_axis)),
    lambda holes, maybe_axis: (holes.argmax(maybe_axis), np.argmin(holes, maybe_axis)),
    lambda holes, axes: (np.nansum(holes, axes), np.nanprod(holes, axes)),
    lambda holes, axes: (np.nanmax(holes, axes), np.nanmin(holes, axes, keepdims=True)),
    lambda holes, maybe_axis: (np.nanargmax(holes, maybe_axis), np.nanargmin(holes, maybe_axis)),
    lambda holes, maybe_axis: (np.nancumsum(holes, maybe_axis), np.nancumprod(holes, maybe_axis)),
    lambda a, axis: (np.add.accumulate(a, axis), np.maximum.accumulate(a, axis)),
    lambda a, axis: (np.subtract.reduce(a, axis), np.logical_xor.reduce(a, axis)),
    lambda x, p: (np.subtract.reduce(p), np.divide.reduce(x, ())),
    lambda x, axis: (np.logaddexp.reduce(x, axis), np.hypot.reduce(x, axis)),
    lambda m, counts: np.add.reduceat(m, counts, 1),
    lambda a, u: np.multiply.outer(a, u),
    lambda v, counts: np.add.at(v, counts, v.copy()) or np.maximum.at(v, counts, 1) or v,
]

STATISTICS = [
    lambda a, axes, flag: (np.mean(a, axes, keepdims=flag), a.mean()),
    lambda a, axes, flag: (np.var(a, axes, ddof=1, keepdims=flag), np.std(a, axes, correction=1)),
    lambda a, mask: (a.mean(where=mask), a.var(where=mask), a.std(mean=a.mean(keepdims=True))),
    lambda t: np.mean(4 * t.real, 2, int),
    lambda holes, axes, flag: np.nanmean(holes, axes, keepdims=flag),
    lambda x: [f(np.where(x > -0.5, x, np.nan)) for f in (np.nansum, np.nanstd, np.nanmax)],
    lambda holes, axes: (np.nanvar(holes, axes, ddof=1), np.nanstd(holes)),
    lambda a, y, axes, flag: np.average(a, axes, y * y, flag),
    lambda m, rising, flag: (np.average(m, 1, rising), np.average(m, 0, None, True, keepdims=flag)),
    lambda m, flag, other: np.cov(m, rowvar=flag, bias=other),
    lambda v, w: (np.cov(v), np.cov(v, w, ddof=0)),
    lambda m, counts, rising: np.cov(m, fweights=counts + 1, aweights=rising + 1),
    lambda m, r: np.corrcoef(m, r),
    lambda counts, r, n: (np.bincount(counts), np.bincount(counts, r, n)),
    lambda x, rising, flag: (np.digitize(x, rising, flag), np.digitize(x, rising[::-1], flag)),
    lambda a, n: (np.histogram(a, n), np.histogram_bin_edges(a, n, (0, 2))),
    lambda x, y, n, flag: np.histogram(x, n, (-1, 2), flag, y * y),
    lambda x, rising: np.histogram(x, rising),
    lambda t, flag: np.histogramdd(t[0], (2, 1, 3), density=flag),
    lambda r, rising, n, flag: np.histogram2d(r, rising, (n, 3), density=flag, weights=r * r + 1),
]

CALCULUS = [
    lambda a, n, axis: np.diff(a, n, axis),
    lambda a, b, axis: np.diff(a, axis=axis, prepend=0, append=b),
    lambda a, v: (np.ediff1d(a), np.ediff1d(a, v, a)),
    lambda a, axes: np.gradient(a, axis=axes),
    lambda a, p, axis: np.gradient(a, 3 + p, axis=axis, edge_order=2),
    lambda m, rising, flag: np.gradient(m, 0.5, rising, edge_order=2 if flag else 1),
    lambda a, p, axis: np.trapezoid(a, dx=p, axis=axis),
    lambda t, rising, x, y: (np.trapezoid(t, rising, axis=1), np.trapezoid(y, x)),
    lambda x, axis: (np.unwrap(4 * x, axis=axis), np.unwrap(x, 1.1, period=1.3)),
    lambda u, a, p: (np.polyval(np.append(u, True), a), np.polyval([1, p, 2], p)),
    lambda t, w: np.polyval(t.T, w[:, None]),
    lambda m, a, p: (
        np.polynomial.polynomial.polyval(a, m),
        np.polynomial.polynomial.polyval(p, m),
    ),
    lambda v, n, p: (np.polyder(v, n), np.polyint(v, 2, p), np.polyint(v)),
    lambda a, r: (chebyshev.chebval(a, r), legendre.legval(a, r), laguerre.lagval(a, r)),
    lambda p, x, m: (hermite.hermval(p, m), hermite_e.hermeval(x, m)),
    lambda v, u: (np.polyadd(v, u), np.polysub(v, u)),
    lambda r, rising: np.polymul(r, rising),
]

SETS = [
    lambda holes, flag: np.unique(holes, flag, True, True),
    lambda a, u, flag: np.isin(a, u, invert=flag),
    lambda a, u: (np.union1d(a, u), np.intersect1d(a, u), np.setdiff1d(a, u), np.setxor1d(a, u)),
]

ELEMENTS = [
    lambda mask, a, thin: np.where(mask, a, thin),
    lambda a, thin: (np.clip(a, thin, 2), a.clip(max=1), np.clip(a, 0, None)),
    lambda a, k: (np.round(a * 7, k), np.around(a), a.round(1)),
    lambda a: (np.fix(a), np.sinc(a), np.real_if_close(a), np.reciprocal(a + (a == 0))),
    lambda x: np.sinc(x / 500),
    lambda odd, flag, p: np.nan_to_num(odd, flag, p, neginf=-5),
    lambda odd: (np.isposinf(odd), np.isneginf(odd)),
    lambda odd, odder, flag: np.isclose(odd, odder, 0.5, 0.1, flag),
    lambda a, thin: (np.isclose(a, thin), np.allclose(a, a), np.allclose(a, thin, atol=3)),
    lambda holes, u, flag: (np.array_equal(holes, holes, flag), np.array_equal(holes, u)),
    lambda a, p: (np.isscalar(a), np.isscalar(p), np.iterable(a), np.iterable(p), np.iterable([p])),
    lambda a: (np.ma.isMaskedArray(a), np.ma.is_masked(a)),
    lambda a: (np.iscomplexobj(a), np.isrealobj(a), np.iscomplex(a), np.isreal(a)),
    lambda a: (np.real(a) + 0, np.imag(a) + 0, np.angle(a + 0), a.conj() + 0, a.conjugate() + 0),
    lambda x, y, mask: np.multiply(x, y, out=y, where=mask),
    lambda odd, at: np.ldexp(odd, at * 300),
]

MATH = [
    lambda p: (math.exp(p), math.expm1(p), math.exp2(p), math.cbrt(p), math.fabs(p)),
    lambda p: (math.log(p), math.log(p, 3), math.log1p(p), math.log2(p), math.log10(p)),
    lambda p, q: (math.sqrt(p), math.pow(p, q), math.fmod(q, p), math.acosh(1 + p)),
    lambda p: (math.sin(p), math.cos(p), math.tan(p), math.sinh(p), math.cosh(p), math.tanh(p)),
    lambda p: (math.asin(p), math.acos(p), math.atan(p), math.asinh(p), math.atanh(p)),
    lambda p, q: (math.atan2(p, q), math.copysign(p, q), math.degrees(p), math.radians(p)),
    lambda p, n: (math.erf(p), math.erfc(p), math.lgamma(p), math.gamma(p), math.gamma(n + 1)),
    lambda p, k: (math.floor(p), math.ceil(p), math.trunc(p), math.floor(k * 2**60 + 1)),
    lambda odd: [(math.isnan(z), math.isinf(z), math.isfinite(z)) for z in odd.ravel()],
    lambda p, q: (math.isclose(p, q, rel_tol=0.5), math.isclose(p, q, abs_tol=1)),
    lambda p, k: (math.modf(p), math.frexp(p), math.ldexp(p, k)),
    lambda p, q, r, rising: (math.hypot(p), math.hypot(p, q, 2), math.dist(r, rising)),
    lambda r, p: (math.fsum([1e100, p, -1e100]), math.fsum(r), math.prod(r, start=r.sum())),
    lambda n, k: (math.gcd(6 * n, 4 * k, 12), math.lcm(n, k), math.isqrt(n * 10**17)),
    lambda n, j: (math.factorial(n), math.perm(n, j), math.comb(n, j), math.comb(62, 24 + n)),
    lambda p, n: (math.ulp(p), math.remainder(-7 * p, 2), math.remainder(2 * n + 1, 2)),
]

SCIPY = [
    lambda m, s: [distance.cdist(m, s, by) for by in ("euclidean", "sqeuclidean", "cityblock")],
    lambda m: (distance.pdist(m, "chebyshev"), distance.pdist(m, lambda u, v: u @ v)),
    lambda m: (distance.squareform(distance.pdist(m)), distance.pdist(m * m + 1, "cosine")),
    lambda m: distance.squareform(distance.cdist(m, m)),
    lambda v: (optimize.rosen(v), optimize.rosen_der(v), optimize.rosen_hess_prod(v, v)),
    lambda r, rising: (integrate.trapezoid(r, rising), integrate.simpson(r, rising)),
    lambda x, axis: integrate.simpson(x, dx=0.5, axis=axis),
    lambda a, x, axis: integrate.cumulative_trapezoid(a, x, axis=axis, initial=0),
    lambda n, p: legendre.leggauss(n)[0] * p,
]

# The tests of the numerical functions have the others of their kinds.
NUMERICS = [
    lambda a, axis: (np.argsort(a, axis, "stable"), np.nanquantile(a + 0.5, 0.3, axis)),
    lambda rising: (np.argpartition(-rising, 0)[0], rising.argpartition(-1)[-1]),
    lambda t: (np.linalg.matrix_norm(t), np.linalg.vector_norm(t), np.linalg.svdvals(t[0])),
    lambda t: (linalg.norm(t), linalg.pinv(t[0] + 0.1), linalg.svd(t[0])[1], linalg.svdvals(t[0])),
    lambda m: linalg.cholesky(np.eye(len(m)) + (m + 0.5) @ (m + 0.5).T),
    lambda t: (np.fft.fftn(t), np.fft.ifft2(t), np.fft.irfftn(np.fft.rfftn(t))),
    lambda t: (fft.ifft(fft.fft(t), 4), fft.ifft2(fft.fft2(t)), fft.ifftn(t), fft.fftshift(t)),
    lambda t: (fft.irfft(fft.rfft(t)), fft.irfft2(fft.rfft2(t)), fft.irfftn(fft.rfftn(t))),
    lambda rising: factorized(sparse.diags_array(rising + 2) + sparse.eye_array(len(rising)))(
        rising
    ),
    lambda a, n: (fft.ifftshift(a), fft.fftfreq(n + 1), fft.rfftfreq(n + 1, 0.5)),
]

CASES = [
    *CREATION,
    *SHAPES,
    *JOINING,
    *INDEXING,
    *MATRICES,
    *PRODUCTS,
    *REDUCTIONS,
    *STATISTICS,
    *CALCULUS,
    *SETS,
    *ELEMENTS,
    *MATH,
    *SCIPY,
    *NUMERICS,
]


def cases_of(ufunc):
    """One on any dtypes; and one on odd floats, if it takes floats."""
    if ufunc is np.reciprocal:  # that of the integer 0 is not defined
        return [lambda x: ufunc(x), lambda odd: ufunc(odd)]
    if not any(types.startswith("d" * ufunc.nin) for types in ufunc.types):
        return [lambda a, thin: ufunc(*(a, thin)[: ufunc.nin]), None]
    if ufunc.nin == 1:
        return [lambda a: ufunc(a), lambda odd: ufunc(odd)]
    return [lambda a, thin: ufunc(a, thin), lambda odd, odder: ufunc(odd, odder)]
