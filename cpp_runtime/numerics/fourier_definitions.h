// Compiled once: see Note [Libraries] in ksc/backends/cpp/unit.py.
#pragma once

// Complex products need not look for infinities: a transform spreads them as NaN anyway.
#ifndef __clang__
#pragma GCC push_options
#pragma GCC optimize("cx-limited-range")
#endif

#include <algorithm>
#include <list>
#include <unsupported/Eigen/FFT>

#include "fourier_library.h"

namespace ks::library {

// Eigen's FFT takes time in proportion to the prime factors of the size. If one is large, then
// Bluestein's identity, 2jk = j² + k² − (k − j)², makes the transform a convolution of a better size.
class FourierPlan {
    using Complex = std::complex<double>;

   public:
    const int n;

    explicit FourierPlan(int n) : n(n) {
        fft.SetFlag(fft.Unscaled), fft.SetFlag(fft.HalfSpectrum);
        if (n > 1 && has_no_factor_above(23, n)) return;
        int size = 2 * n;
        while (!has_no_factor_above(5, size)) ++size;
        chirp.resize(n), filter.resize(size), spectrum.resize(size), padded.resize(size);
        for (long j = 0; j < n; ++j) {
            chirp[j] = std::polar(1.0, -double(EIGEN_PI) * double(j * j % (2 * n)) / n);
            padded[j] = padded[(size - j) % size] = std::conj(chirp[j]) / double(size);
        }
        fft.fwd(filter.data(), padded.data(), size);
    }

    void run(Transform kind, double* target, const double* source) {
        auto* const out = reinterpret_cast<Complex*>(target);
        const auto* const in = reinterpret_cast<const Complex*>(source);
        const bool is_direct = chirp.empty();
        switch (kind) {
            case Transform::forward:
                if (is_direct) return fft.fwd(out, in, n);
                return convolve([&](int j) { return in[j]; }, n, [&](int k, Complex z) { out[k] = z; });
            case Transform::backward:
                if (is_direct) return fft.inv(out, in, n);
                return convolve([&](int j) { return std::conj(in[j]); }, n,
                                [&](int k, Complex z) { out[k] = std::conj(z); });
            case Transform::from_real:
                if (is_direct) return fft.fwd(out, source, n);
                return convolve([&](int j) { return Complex(source[j]); }, n / 2 + 1,
                                [&](int k, Complex z) { out[k] = z; });
            case Transform::to_real:
                if (is_direct) return fft.inv(target, in, n);
                return convolve([&](int j) { return j <= n / 2 ? std::conj(in[j]) : in[n - j]; }, n,
                                [&](int k, Complex z) { target[k] = z.real(); });
        }
    }

   private:
    Eigen::FFT<double> fft;
    std::vector<Complex> chirp, filter, spectrum, padded;

    static bool has_no_factor_above(int limit, int n) {
        for (int factor = 2; factor <= limit; ++factor)
            while (n % factor == 0) n /= factor;
        return n == 1;
    }

    template <class Read, class Write>
    void convolve(Read read, int count, Write write) {
        const int size = int(padded.size());
        for (int j = 0; j < size; ++j) padded[j] = j < n ? read(j) * chirp[j] : 0;
        fft.fwd(spectrum.data(), padded.data(), size);
        for (int k = 0; k < size; ++k) spectrum[k] *= filter[k];
        fft.inv(padded.data(), spectrum.data(), size);
        for (int k = 0; k < count; ++k) write(k, padded[k] * chirp[k]);
    }
};

bool transform(Transform kind, double* target, const double* source, int n) noexcept {
    thread_local std::list<FourierPlan> plans;  // the most recent first
    try {
        const auto found = std::find_if(plans.begin(), plans.end(), [&](auto& p) { return p.n == n; });
        found == plans.end() ? void(plans.emplace_front(n)) : plans.splice(plans.begin(), plans, found);
        if (plans.size() > 16) plans.pop_back();
        plans.front().run(kind, target, source);
        return true;
    } catch (const std::bad_alloc&) {
        plans.clear();  // one may be half made
        return false;
    }
}

}  // namespace ks::library

#ifndef __clang__
#pragma GCC pop_options
#endif
