// Compiled once: see Note [Libraries] in ksc/backends/cpp/unit.py.
//
// This is Stockham's transform. A pass splits each column of n = r m numbers into r columns of m,
//
//     y[p][k]  =  w(n)^pk  Σ_j  x[j][p] w(r)^jk        where w(n) = exp(−2πi / n),
//
// and leaves them side by side. So no pass reorders anything, and the columns fill the lanes.
#pragma once

#include <list>
#include <new>
#include <vector>

#include "numerics/fourier.h"

#define KS_UNROLLED _Pragma("GCC unroll 16")

namespace ks::fourier {

template <class T>
struct Complex {
    T re, im;

    KS_INLINE Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
    KS_INLINE Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
    KS_INLINE Complex operator*(Float x) const { return {re * x, im * x}; }
    template <class U>
    KS_INLINE Complex operator*(Complex<U> z) const {
        return {re * z.re - im * z.im, re * z.im + im * z.re};
    }
    KS_INLINE Complex conjugate() const { return {re, -im}; }
    KS_INLINE Complex clockwise() const { return {im, -re}; }
};

using One = Complex<Float>;
using Several = Complex<Floats>;

template <class... Masked>
KS_INLINE Several read(Parts z, Masked... mask) {
    return {load(z.real, mask...), load(z.imaginary, mask...)};
}
template <class... Masked>
KS_INLINE void write(Parts z, Several v, Masked... mask) {
    store(z.real, v.re, mask...), store(z.imaginary, v.im, mask...);
}

// A processor follows only a few streams by itself.
template <class... Masked>
KS_INLINE Several read_on(Parts z, Masked... mask) {
    __builtin_prefetch(z.real + 4 * width), __builtin_prefetch(z.imaginary + 4 * width);
    return read(z, mask...);
}

KS_INLINE One one_at(Parts z) { return {*z.real, *z.imaginary}; }
KS_INLINE void write(Parts z, One v) { *z.real = v.re, *z.imaginary = v.im; }

// Lanes of two vectors, which are numbered as one: lane k of the result is `pick(k)`.
template <int (*pick)(int), int... lane>
KS_INLINE Floats picked(Floats a, Floats b) {
    if constexpr (sizeof...(lane) < width)
        return picked<pick, lane..., pick(sizeof...(lane))>(a, b);
    else
        return shuffle<lane...>(a, b);
}
constexpr int mirrored(int k) { return width - 1 - k; }
template <int first> constexpr int every_other(int k) { return first + 2 * k; }
template <int first> constexpr int by_turns(int k) { return first + k / 2 + k % 2 * width; }

// w(n)^k. The angle is taken from the nearest quarter turn, so those are exact.
inline One root(Integer k, Integer n) {
    const Integer quarters = (8 * k + n) / (2 * n);
    const double angle = 1.5707963267948966 * double(4 * k - quarters * n) / double(n);
    One z{Float(__builtin_cos(angle)), Float(-__builtin_sin(angle))};
    for (Integer turn = 0; turn < quarters; ++turn) z = z.clockwise();
    return z;
}

struct Table {
    std::vector<Float> numbers;

    explicit Table(Integer count = 0) : numbers(2 * count) {}
    Parts parts() { return {numbers.data(), numbers.data() + numbers.size() / 2}; }
    void set(Integer i, One z) { write(parts() + i, z); }
};

// The transform of r numbers, given the powers of w(r). An odd r pairs each with its mirror image.
template <int r>
KS_INLINE void butterfly(Several* x, const One* w) {
    if constexpr (r % 2 == 0) {
        Several even[r / 2], odd[r / 2];
        KS_UNROLLED for (int j = 0; j < r / 2; ++j) even[j] = x[2 * j], odd[j] = x[2 * j + 1];
        butterfly<r / 2>(even, w), butterfly<r / 2>(odd, w);
        KS_UNROLLED for (int k = 0; k < r / 2; ++k) {
            const Several turned = k == 0 ? odd[k] : 4 * k == r ? odd[k].clockwise() : odd[k] * w[k];
            x[k] = even[k] + turned, x[k + r / 2] = even[k] - turned;
        }
    } else if constexpr (r > 1) {
        Several sums[r / 2 + 1], gaps[r / 2 + 1], first = x[0];
        KS_UNROLLED for (int j = 1; j <= r / 2; ++j)
            sums[j] = x[j] + x[r - j], gaps[j] = x[j] - x[r - j], x[0] = x[0] + sums[j];
        KS_UNROLLED for (int k = 1; k <= r / 2; ++k) {
            Several a = first + sums[1] * w[k].re, b = gaps[1] * w[k].im;
            KS_UNROLLED for (int j = 2; j <= r / 2; ++j)
                a = a + sums[j] * w[j * k % r].re, b = b + gaps[j] * w[j * k % r].im;
            x[k] = a - b.clockwise(), x[r - k] = a + b.clockwise();
        }
    }
}

struct Pass {
    void (*run)(Pass&, Parts y, Parts x, Integer columns);
    Integer radix, m;
    One roots[13];
    Table twiddles;

    // Where w(n)^pk is. Those of one vector of p lie together.
    static Address place(int radix, Address p, int k) { return (p / width * (radix - 1) + k - 1) * width + p % width; }
};

// If there is only one column, the lanes run down it.
template <int r>
void split(Pass& pass, Parts y, Parts x, Integer columns) {
    const Integer m = pass.m;
    const Parts twiddles = pass.twiddles.parts();
    One roots[r];
    KS_UNROLLED for (int k = 0; k < r; ++k) roots[k] = pass.roots[k];
    if (columns == 1)
        return by_vectors(m, [&](Integer p, auto... mask) {
            Several v[r];
            KS_UNROLLED for (int j = 0; j < r; ++j) v[j] = read_on(x + (j * m + p), mask...);
            butterfly<r>(v, roots);
            KS_UNROLLED for (int k = 1; k < r; ++k) v[k] = v[k] * read(twiddles + Pass::place(r, p, k));
            KS_UNROLLED for (int first = 0; first < r; first += width) {
                Floats re[width] = {}, im[width] = {};
                KS_UNROLLED for (int k = 0; k < width; ++k)
                    if (first + k < r) re[k] = v[first + k].re, im[k] = v[first + k].im;
                transpose(re), transpose(im);
                for_lanes([&](int lane) {
                    const Parts row = y + ((p + lane) * r + first);
                    if (sizeof...(mask) && p + lane >= m) return;
                    if (first + width <= r) return write(row, Several{re[lane], im[lane]});
                    write(row, Several{re[lane], im[lane]}, first_lanes(r - first));
                });
            }
        });
    for (Integer p = 0; p < m; ++p)
        by_vectors(columns, [&](Integer q, auto... mask) {
            Several v[r];
            KS_UNROLLED for (int j = 0; j < r; ++j) v[j] = read(x + ((j * m + p) * columns + q), mask...);
            butterfly<r>(v, roots);
            KS_UNROLLED for (int k = 1; k < r; ++k)
                if (p) v[k] = v[k] * one_at(twiddles + Pass::place(r, p, k));
            KS_UNROLLED for (int k = 0; k < r; ++k) write(y + ((p * r + k) * columns + q), v[k], mask...);
        });
}

inline Parts room_for(Scratch& scratch, Integer count) {
    const Integer vectors = (count + width - 1) / width;
    return {(Float*)scratch.alloc<Floats>(vectors), (Float*)scratch.alloc<Floats>(vectors)};
}

inline void copy(Parts y, Parts x, Integer count) {
    copied(y.real, x.real, count), copied(y.imaginary, x.imaginary, count);
}
inline void clear(Parts z, Integer count) { cleared(z.real, count), cleared(z.imaginary, count); }

// Each of n rows is multiplied by its factor.
inline void modulate(Parts y, Parts x, Parts factors, Integer n, Integer columns) {
    if (columns == 1)
        return by_vectors(n, [&](Integer i, auto... mask) {
            write(y + i, read(x + i, mask...) * read(factors + i, mask...), mask...);
        });
    for (Integer i = 0; i < n; ++i, y = y + columns, x = x + columns)
        by_vectors(columns, [&](Integer q, auto... mask) {
            write(y + q, read(x + q, mask...) * one_at(factors + i), mask...);
        });
}

constexpr Integer cached = 160'000 / sizeof(Float);  // so many numbers stay between two passes

// Applies a transform to copies of a few columns at a time, which stay in the cache. x may be y.
template <class F>
void in_strips(Scratch& scratch, Parts y, Parts x, Integer rows, Integer columns, Integer stride, F apply) {
    const Integer most = min(columns, max(Integer(1), cached / 4 / rows / width) * width);
    const Parts a = room_for(scratch, rows * most), b = room_for(scratch, rows * most);
    for (Integer left = 0; left < columns; left += most) {
        const Integer strip = min(most, columns - left);
        auto move = [&](Parts to, Integer to_stride, Parts from, Integer from_stride) {
            for (Integer i = 0; i < rows; ++i, to = to + to_stride, from = from + from_stride)
                by_vectors(strip, [&](Integer q, auto... mask) {
                    write(to + q, read(from + q, mask...), mask...);
                });
        };
        move(a, strip, x + left, stride), apply(b, a, strip), move(y + left, stride, b, strip);
    }
}

// If n has a large prime factor, then Bluestein's identity, 2jk = j² + k² − (k − j)², makes its
// transform a convolution of a better size.
class Plan {
   public:
    const Integer n;

    Plan(Scratch& scratch, Integer n) : n(n), size(n) {
        if (!has_no_factor_above(13, n))
            for (size = (2 * n + 7) & -8; !has_no_factor_above(5, size);) size += 8;
        add_passes<8, 13, 11, 7, 5, 4, 3, 2>();
        if (size == n) return;
        Table wave(size);
        chirp = Table(n), filter = Table(size);
        for (Integer j = 0; j < n; ++j) {
            const One z = root(Integer(__int128(j) * j % (2 * n)), 2 * n), share = z.conjugate() * (Float(1) / size);
            chirp.set(j, z), wave.set(j, share), wave.set((size - j) % size, share);
        }
        run_passes(scratch, 0, filter.parts(), wave.parts(), 1);
    }

    // Threads share the matrices, or else the columns of the only one.
    void run(Scratch& outer, Parts y, Parts x, Integer count, Integer columns) {
        const Split team(outer.ctx, 0, count > 1 ? count : columns, width, 10.0 * size * count * columns, 0);
        if (team.parts == 1) return run_each(outer, y, x, count, columns);
        team.run(outer.ctx, [&](Context& ctx, int part) {
            Scratch scratch{ctx, outer.site};
            const Integer first = team.edge(part), share = team.edge(part + 1) - first;
            if (count > 1) return run_each(scratch, y + first * n * columns, x + first * n * columns, share, columns);
            in_strips(scratch, y + first, x + first, n, share, columns,
                      [&](Parts b, Parts a, Integer strip) { run_one(scratch, b, a, strip); });
        });
    }

    // −i w(2n)^k, which a real transform of twice the size needs.
    Parts turns() {
        if (!half_roots.numbers.empty()) return half_roots.parts();
        half_roots = Table(n);
        for (Integer k = 0; k < n; ++k) half_roots.set(k, root(k, 2 * n).clockwise());
        return half_roots.parts();
    }

   private:
    Integer size;
    std::vector<Pass> passes;
    Table chirp, filter, half_roots;

    static bool has_no_factor_above(int limit, Integer n) {
        for (int factor = 2; factor <= limit; ++factor)
            while (n % factor == 0) n /= factor;
        return n == 1;
    }

    template <int r, int... later>
    void add_passes() {
        for (Integer length = passes.empty() ? size : passes.back().m; length % r == 0; length /= r) {
            const Integer m = length / r;
            Pass& pass = passes.emplace_back(Pass{split<r>, r, m, {}, Table((r - 1) * (m + width))});
            for (int k = 0; k < r; ++k) pass.roots[k] = root(k, r);
            for (Integer p = 0; p < m; ++p)
                for (int k = 1; k < r; ++k) pass.twiddles.set(Pass::place(r, p, k), root(p * k, length));
        }
        if constexpr (sizeof...(later) > 0) add_passes<later...>();
    }

    // Short vectors go several at a time, as the columns of a matrix.
    void run_each(Scratch& scratch, Parts y, Parts x, Integer count, Integer columns) {
        if (columns == 1 && 2 * count > width && size * width <= cached) {
            const Parts a = room_for(scratch, n * width), b = room_for(scratch, n * width);
            for (; 2 * count > width; count -= width, y = y + n * width, x = x + n * width) {
                const Mask mask = first_lanes(count);
                load_rows((Floats*)a.real, 1, x.real, n, n, mask);
                load_rows((Floats*)a.imaginary, 1, x.imaginary, n, n, mask);
                run_one(scratch, b, a, width);
                store_rows(y.real, n, (Floats*)b.real, 1, n, mask);
                store_rows(y.imaginary, n, (Floats*)b.imaginary, 1, n, mask);
            }
        }
        for (Integer i = 0; i < count; ++i) run_one(scratch, y + i * n * columns, x + i * n * columns, columns);
    }

    void run_one(Scratch& outer, Parts y, Parts x, Integer columns) {
        if (size == n) return run_passes(outer, 0, y, x, columns);
        Scratch scratch{outer.ctx, outer.site};
        const Parts a = room_for(scratch, size * columns), b = room_for(scratch, size * columns);
        modulate(a, x, chirp.parts(), n, columns), clear(a + n * columns, (size - n) * columns);
        run_passes(scratch, 0, b, a, columns);
        modulate(b, b, filter.parts(), size, columns);
        run_passes(scratch, 0, a.swapped(), b.swapped(), columns);
        modulate(y, a, chirp.parts(), n, columns);
    }

    // From the first on. They write to y and to spare room by turns, and end in y.
    void run_passes(Scratch& outer, Integer first, Parts y, Parts x, Integer columns) {
        const Integer count = passes.size();
        if (count == 0) return copy(y, x, columns);
        const Integer total = passes[first].radix * passes[first].m * columns;
        Scratch scratch{outer.ctx, outer.site};
        const Parts spare = room_for(scratch, total);
        scratch.ctx.spend(total);
        for (Integer k = first; k < count; ++k) {
            const Integer rows = passes[k].radix * passes[k].m;
            if (total > 8 * cached && rows * width <= cached && count - k > 2)
                return in_strips(scratch, y, x, rows, columns, columns,
                                 [&](Parts b, Parts a, Integer strip) { run_passes(scratch, k, b, a, strip); });
            const Parts next = (count - k) % 2 ? y : spare;
            passes[k].run(passes[k], next, x, columns);
            x = next, columns *= passes[k].radix;
        }
    }
};

template <class F>
void with_plan(Context& ctx, Integer n, Site site, F code) {
    thread_local std::list<Plan> plans;  // the most recent first
    Scratch scratch{ctx, site};
    auto found = plans.begin();
    while (found != plans.end() && found->n != n) ++found;
    try {
        found == plans.end() ? void(plans.emplace_front(scratch, n)) : plans.splice(plans.begin(), plans, found);
        if (plans.size() > 16) plans.pop_back();
        code(plans.front(), scratch);
    } catch (const std::bad_alloc&) {
        fail(site, "out of memory");
    }
}

void transform(Context& ctx, Parts target, Parts source, Stack s, Site site) {
    with_plan(ctx, s.n, site, [&](Plan& plan, Scratch& scratch) {
        plan.run(scratch, target, source, s.count, s.columns);
    });
}

// Real numbers
//
// A vector of 2h is taken as h complex numbers. Either transform follows from the other, since
//
//     y[k]  =  ((x[k] + x[h − k]*)  +  t[k] (x[k] − x[h − k]*)) / 2        for 0 < k < h,
//
// where t is the plan's turns, or on the way back their conjugates. Any other stack is padded.

inline void untangle(Parts y, Parts x, Parts turns, Integer h, Float direction) {
    auto term = [&](auto a, auto b, auto t) {
        t.im *= direction;
        return (a + b.conjugate() + (a - b.conjugate()) * t) * Float(0.5);
    };
    Integer k = 1;
    for (; k + width <= h; k += width) {
        const auto [re, im] = read(x + (h - k - width + 1));
        write(y + k, term(read(x + k), Several{picked<mirrored>(re, re), picked<mirrored>(im, im)}, read(turns + k)));
    }
    for (; k < h; ++k) write(y + k, term(one_at(x + k), one_at(x + (h - k)), one_at(turns + k)));
}

// The first term is real, and so is the last if n is even.
inline void clear_real_terms(Float* imaginary, Stack s) {
    cleared(imaginary, s.columns);
    if (s.n % 2 == 0) cleared(imaginary + s.n / 2 * s.columns, s.columns);
}

void from_real(Context& ctx, Parts target, const Float* source, Stack s, Site site) {
    const bool is_paired = s.columns == 1 && s.n % 2 == 0;
    const Integer h = s.n / 2, kept = (h + 1) * s.columns, each = is_paired ? h : s.n * s.columns;
    const Integer total = s.count * each;
    with_plan(ctx, is_paired ? h : s.n, site, [&](Plan& plan, Scratch& scratch) {
        Parts x = room_for(scratch, total), y = room_for(scratch, total);
        Integer i = 0;
        for (; is_paired && i + width <= total; i += width) {
            const Floats a = load(source + 2 * i), b = load(source + 2 * i + width);
            write(x + i, Several{picked<every_other<0>>(a, b), picked<every_other<1>>(a, b)});
        }
        for (; is_paired && i < total; ++i) write(x + i, One{source[2 * i], source[2 * i + 1]});
        if (!is_paired) x = {const_cast<Float*>(source), cleared(x.imaginary, total)};
        plan.run(scratch, y, x, s.count, s.columns);
        for (Integer k = 0; k < s.count; ++k, y = y + each, target = target + kept) {
            if (is_paired) {
                target.real[0] = *y.real + *y.imaginary, target.real[h] = *y.real - *y.imaginary;
                untangle(target, y, plan.turns(), h, 1);
            } else {
                copy(target, y, kept);
            }
            clear_real_terms(target.imaginary, s);
        }
    });
}

void to_real(Context& ctx, Float* target, Parts source, Stack s, Site site) {
    const bool is_paired = s.columns == 1 && s.n % 2 == 0;
    const Integer h = s.n / 2, kept = (h + 1) * s.columns, each = is_paired ? h : s.n * s.columns;
    const Integer total = s.count * each;
    with_plan(ctx, is_paired ? h : s.n, site, [&](Plan& plan, Scratch& scratch) {
        const Parts x = room_for(scratch, total);
        const Parts y{is_paired ? scratch.alloc(total) : target, scratch.alloc(total)};
        for (Integer k = 0; k < s.count; ++k, source = source + kept) {
            const Parts z = x + k * each;
            if (is_paired) {
                write(z, One{source.real[0] + source.real[h], source.real[0] - source.real[h]});
                untangle(z, source, plan.turns(), h, -1);
            } else {
                copy(z, source, kept), clear(z + kept, each - kept), clear_real_terms(z.imaginary, s);
            }
        }
        plan.run(scratch, y.swapped(), x.swapped(), s.count, s.columns);
        Integer i = 0;
        for (; is_paired && i + width <= total; i += width) {
            const auto [re, im] = read(y + i);
            store(target + 2 * i, picked<by_turns<0>>(re, im));
            store(target + 2 * i + width, picked<by_turns<width / 2>>(re, im));
        }
        for (; is_paired && i < total; ++i) target[2 * i] = y.real[i], target[2 * i + 1] = y.imaginary[i];
    });
}

}  // namespace ks::fourier

#undef KS_UNROLLED
