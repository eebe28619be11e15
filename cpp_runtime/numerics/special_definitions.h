// Compiled once: see Note [Libraries] in ksc/backends/cpp/unit.py.
//
// These are Eigen's ports of Cephes. At the ends of their domains they are made to agree with SciPy.
#pragma once

#include <unsupported/Eigen/SpecialFunctions>

#include "special_library.h"

namespace ks::library {

namespace cephes = Eigen::numext;

using Packet = Eigen::internal::packet_traits<double>::type;
constexpr int lanes = sizeof(Packet) / sizeof(double);

template <class F>
[[gnu::flatten]] void overwrite(double* x, int count, F function) {
    for (; count >= lanes; count -= lanes, x += lanes)
        Eigen::internal::pstoreu(x, function(Eigen::internal::ploadu<Packet>(x)));
    for (; count--; ++x) *x = function(*x);
}

// Eigen's logarithm of a vector takes no subnormal number.
void ndtri(double* p, int count) {
    if (std::all_of(p, p + count, [](double x) { return x >= __DBL_MIN__ && x <= 1; }))
        return overwrite(p, count, [](auto x) { return Eigen::internal::generic_ndtri<decltype(x), double>(x); });
    for (; count--; ++p) *p = *p >= 0 && *p <= 1 ? cephes::ndtri(*p) : NAN;
}

void bessel_i0e(double* x, int count) {
    overwrite(x, count, [](auto at) { return Eigen::internal::generic_i0e<decltype(at), double>::run(at); });
}
void bessel_i1e(double* x, int count) {
    overwrite(x, count, [](auto at) { return Eigen::internal::generic_i1e<decltype(at), double>::run(at); });
}

double gammainc(double a, double x) {
    if (!(a >= 0 && x >= 0) || (a == 0 && x == 0)) return NAN;
    return a == 0 || std::isinf(x) ? 1 : cephes::igamma(a, x);
}

// There the lower tail is nearly 1. It is x^a (1 + a Σ_k (−x)^k / k! (a + k)) / Γ(1 + a), from k = 1.
static double upper_of_small_shape(double a, double x) {
    const double rounded = (1 + a) - 1, slope = -0.5772156649015329;  // of log Γ at 1
    const double front = a * std::log(x) - (cephes::lgamma(1 + a) + slope * (a - rounded));
    double sum = 0, term = 1;
    for (int k = 1; k < 20; ++k) term *= -x / k, sum += term / (a + k);
    return -std::expm1(front) - std::exp(front) * a * sum;
}

double gammaincc(double a, double x) {
    if (a > 0 && a < 0.01 && x > 0 && x <= 1) return upper_of_small_shape(a, x);
    return a > 0 && x > 0 && std::isfinite(x) ? cephes::igammac(a, x) : 1 - gammainc(a, x);
}

double betainc(double a, double b, double x) {
    if ((a == 0) != (b == 0) && a + b > 0 && x >= 0 && x <= 1) return a == 0 ? x > 0 : x == 1;
    return a > 0 && b > 0 && x >= 0 && x <= 1 ? cephes::betainc(a, b, x) : NAN;
}

double bessel_k0e(double x) { return x >= 0 ? cephes::bessel_k0e(x) : NAN; }
double bessel_k1e(double x) { return x >= 0 ? cephes::bessel_k1e(x) : NAN; }

}  // namespace ks::library
