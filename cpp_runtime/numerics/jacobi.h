// Jacobi's rotations, for the eigenvalues and singular values of a small matrix. Each function lays
// out its result as orthogonal.h does, or gives false if it leaves the matrix to LAPACK.
#pragma once

#include "arrays.h"

namespace ks::jacobi {

constexpr Integer most = 8;
constexpr int sweeps = 30;

// The smaller rotation that makes [[first, between], [between, second]] diagonal.
struct Rotation {
    Float cosine, sine, shift;  // which moves from the first to the second

    Rotation(Float first, Float between, Float second) {
        const Float half = (second - first) / 2, root = sqrt(half * half + between * between);
        const Float adjacent = abs(half) + root, opposite = half < 0 ? -between : between;
        const Float scale = 1 / sqrt(2 * root * adjacent);
        cosine = adjacent * scale, sine = opposite * scale, shift = between * opposite / adjacent;
    }

    void turn(Float& x, Float& y) const {
        const Float kept = x;
        x = cosine * x - sine * y, y = sine * kept + cosine * y;
    }
};

// The place of each number in ascending order.
inline Integer rank_of(const Float* values, Integer j, Integer n) {
    Integer rank = 0;
    for (Integer i = 0; i < n; ++i) rank += values[i] < values[j] || (values[i] == values[j] && i < j);
    return rank;
}

// An entry counts as 0 once it is rounding beside its two on the diagonal.
inline bool diagonalise(Float* result, const Float* lower, Integer n, bool vectors) {
    Float a[most][most], v[most][most], values[most], squares = 0;
    for (Integer i = 0; i < n; ++i) {
        for (Integer j = 0; j < n; ++j) a[i][j] = lower[max(i, j) * n + min(i, j)], v[i][j] = i == j;
        values[i] = a[i][i], squares += dot_of(a[i], a[i], n);
    }
    if (!is_moderate(squares)) return false;
    const Float negligible = epsilon * epsilon * epsilon * squares;
    for (int sweep = 0, turns = 1; turns; ++sweep) {
        if (sweep == sweeps) return false;
        turns = 0;
        for (Integer gap = 1; gap < n; ++gap)
            for (Integer p = 0, q = gap; q < n; ++p, ++q) {
                const Float between = a[p][q];
                if (between * between <= negligible + epsilon * epsilon * abs(values[p] * values[q])) continue;
                const Rotation r(values[p], between, values[q]);
                values[p] -= r.shift, values[q] += r.shift, a[p][q] = a[q][p] = 0, ++turns;
                for (Integer i = 0; i < n; ++i) {
                    if (i != p && i != q) r.turn(a[p][i], a[q][i]), a[i][p] = a[p][i], a[i][q] = a[q][i];
                    if (vectors) r.turn(v[p][i], v[q][i]);
                }
            }
    }
    for (Integer j = 0; j < n; ++j) {
        const Integer rank = rank_of(values, j, n);
        result[rank] = values[j];
        for (Integer i = 0; vectors && i < n; ++i) result[(rank + 1) * n + i] = v[j][i];
    }
    return true;
}

// Turns the longer lines of the matrix until they are orthogonal. Their lengths are then its
// singular values. One that has no length to speak of has no direction either.
inline bool orthogonalise(Float* result, const Float* a, Integer n, Integer m, bool vectors) {
    const bool is_tall = n >= m;
    const Integer k = min(n, m), length = max(n, m);
    Float lines[most][most], v[most][most], squares[most];
    for (Integer j = 0; j < k; ++j)
        for (Integer i = 0; i < length; ++i) lines[j][i] = a[is_tall ? i * m + j : j * m + i], v[j][i] = i == j;
    for (int sweep = 0, turns = 1; turns; ++sweep) {
        turns = 0;
        for (Integer j = 0; j < k; ++j)
            if (sweep == sweeps || !is_moderate(squares[j] = dot_of(lines[j], lines[j], length))) return false;
        for (Integer gap = 1; gap < k; ++gap)
            for (Integer p = 0, q = gap; q < k; ++p, ++q) {
                const Float between = dot_of(lines[p], lines[q], length);
                if (between * between <= 4 * epsilon * epsilon * abs(squares[p] * squares[q])) continue;
                const Rotation r(squares[p], between, squares[q]);
                squares[p] -= r.shift, squares[q] += r.shift, ++turns;
                for (Integer i = 0; i < length; ++i) r.turn(lines[p][i], lines[q][i]);
                for (Integer i = 0; vectors && i < k; ++i) r.turn(v[p][i], v[q][i]);
            }
    }
    for (Integer j = 0; j < k; ++j) {
        Float* const row = result + (k - 1 - rank_of(squares, j, k)) * (1 + vectors * (n + m));
        const Float scale = 1 / (row[0] = sqrt(squares[j]));
        for (Integer i = 0; vectors && i < length; ++i) row[1 + (is_tall ? 0 : n) + i] = lines[j][i] * scale;
        for (Integer i = 0; vectors && i < k; ++i) row[1 + (is_tall ? n : 0) + i] = v[j][i];
    }
    return true;
}

}  // namespace ks::jacobi
