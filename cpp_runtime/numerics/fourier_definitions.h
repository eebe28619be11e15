// Compiled once: see Note [Libraries] in ksc/backends/cpp/unit.py.
#pragma once

#include <algorithm>
#include <list>
#include <unsupported/Eigen/FFT>

#include "fourier_library.h"

namespace ks::library {

// Eigen's FFT takes any type of number, so with this one it makes several transforms at once.
struct alignas(Pack) Several {
    typedef double Lanes __attribute__((vector_size(pack * sizeof(double))));
    Lanes lanes;

    // Left to itself, the compiler would clear Eigen's scratch arrays, and copy 16 bytes at a time.
    Several() {}
    Several(const Several& x) : lanes(x.lanes) {}
    Several(double x) : lanes(x - Lanes()) {}
    Several& operator=(const Several& x) { return lanes = x.lanes, *this; }
    Several& operator+=(const Several& x) { return lanes += x.lanes, *this; }
    Several& operator-=(const Several& x) { return lanes -= x.lanes, *this; }
    Several& operator*=(const Several& x) { return lanes *= x.lanes, *this; }
    friend Several operator+(Several x, const Several& y) { return x += y; }
    friend Several operator-(Several x, const Several& y) { return x -= y; }
    friend Several operator*(Several x, const Several& y) { return x *= y; }
    Several operator-() const { return *this * -1.0; }
};

using Complexes = std::complex<Several>;

inline Complexes zeros() { return {0.0, 0.0}; }

inline Complexes operator*(const Complexes& z, const Complexes& w) {
    return {z.real() * w.real() - z.imag() * w.imag(), z.real() * w.imag() + z.imag() * w.real()};
}

// Eigen takes time in proportion to the prime factors of the size. If one is large, or one vector
// cannot be dealt out evenly to the lanes, then Bluestein's identity, 2jk = j² + k² − (k − j)², makes
// the transform a convolution of a better size.
class FourierPlan {
   public:
    const int n;
    const bool is_one;

    FourierPlan(int n, bool is_one) : n(n), is_one(is_one), size(n) {
        if (!suits(23))
            for (size = 2 * n; !suits(5);) ++size;
        if (is_one) twiddles.resize(size / pack), dealt.resize(size / pack);
        for (long j = 0; is_one && j < size; ++j) put(twiddles, j, root(j / pack * (j % pack), size));
        if (size == n) return;
        chirp.resize(packs(n), zeros()), filter.resize(packs(size), zeros()), padded = spectrum = filter;
        for (long j = 0; j < n; ++j) {
            const std::complex<double> z = root(j * j % (2 * n), 2 * n), share = std::conj(z) / double(size);
            put(chirp, j, z), put(padded, j, share), put(padded, (size - j) % size, share);
        }
        directly(filter.data(), padded.data());
    }

    // The way back is the way there, between numbers whose parts are swapped.
    void run(Complexes* y, const Complexes* x) {
        if (size == n) return directly(y, x);
        auto swapped = [](const Complexes& z) { return Complexes(z.imag(), z.real()); };
        for (int j = 0; j < packs(size); ++j) padded[j] = j < packs(n) ? x[j] * chirp[j] : zeros();
        directly(spectrum.data(), padded.data());
        for (int k = 0; k < packs(size); ++k) spectrum[k] = swapped(spectrum[k] * filter[k]);
        directly(padded.data(), spectrum.data());
        for (int k = 0; k < packs(n); ++k) y[k] = swapped(padded[k]) * chirp[k];
    }

   private:
    int size;
    Eigen::default_fft_impl<Several> fft;
    std::vector<Complexes> twiddles, dealt, chirp, filter, spectrum, padded;

    int packs(int count) const { return is_one ? (count + pack - 1) / pack : count; }

    bool suits(int greatest_factor) const {
        int rest = size;
        for (int factor = 2; factor <= greatest_factor; ++factor)
            while (rest % factor == 0) rest /= factor;
        return rest == 1 && !(is_one && size % pack);
    }

    static std::complex<double> root(long k, long n) {
        return std::polar(1.0, -2 * double(EIGEN_PI) * double(2 * k > n ? k - n : k) / double(n));
    }

    static Pack& lanes(Complexes& z) { return reinterpret_cast<Pack&>(z); }

    void put(std::vector<Complexes>& table, long j, std::complex<double> z) const {
        if (!is_one) return void(table[j] = {z.real(), z.imag()});
        auto& [real, imaginary] = lanes(table[j / pack]).part;
        real[j % pack] = z.real(), imaginary[j % pack] = z.imag();
    }

    // For one vector, lane l has the transform z_l of x[l], x[l + p], ..., for packs of p. Then
    //
    //     y[k + qm]  =  Σ_l  z_l[k] exp(−2πi lk / pm) exp(−2πi lq / p),    where pm is the size,
    //
    // which is a transform of size p for each k.
    void directly(Complexes* y, const Complexes* x) {
        if (size == 1) return void(*y = *x);
        if (!is_one) return fft.fwd(y, x, size);
        const int m = size / pack;
        fft.fwd(dealt.data(), x, m);
        for (int first = 0; first < m; first += pack) {
            const int count = std::min(pack, m - first);
            Complexes across[pack], found[pack];
            if (count < pack) std::fill_n(across, pack, zeros());
            for (int k = 0; k < count; ++k) {
                Complexes z = dealt[first + k] * twiddles[first + k];
                for (int p = 0; p < 2; ++p)
#pragma GCC unroll 8
                    for (int l = 0; l < pack; ++l) lanes(across[l]).part[p][k] = lanes(z).part[p][l];
            }
            fft.fwd(found, across, pack);
            for (int q = 0; q < pack; ++q)
                for (unsigned k = 0, j = first + q * m; k < count; ++k, ++j)
                    for (int p = 0; p < 2; ++p) lanes(y[j / pack]).part[p][j % pack] = lanes(found[q]).part[p][k];
        }
    }
};

bool transform(Pack* target, const Pack* source, int n, bool is_one) noexcept {
    thread_local std::list<FourierPlan> plans;  // the most recent first
    try {
        auto is_wanted = [&](const FourierPlan& plan) { return plan.n == n && plan.is_one == is_one; };
        const auto found = std::find_if(plans.begin(), plans.end(), is_wanted);
        found == plans.end() ? void(plans.emplace_front(n, is_one)) : plans.splice(plans.begin(), plans, found);
        if (plans.size() > 16) plans.pop_back();
        plans.front().run(reinterpret_cast<Complexes*>(target), reinterpret_cast<const Complexes*>(source));
        return true;
    } catch (const std::bad_alloc&) {
        plans.clear();  // one may be half made
        return false;
    }
}

}  // namespace ks::library
