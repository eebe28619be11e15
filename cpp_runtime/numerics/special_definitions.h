// Compiled once: see Note [Libraries] in ksc/backends/cpp/unit.py.
//
// These are Eigen's ports of Cephes. At the ends of their domains they are made to agree with SciPy.
#pragma once

#include <unsupported/Eigen/SpecialFunctions>

#include "special_library.h"

namespace ks::library {

namespace cephes = Eigen::numext;

double ndtri(double p) { return p >= 0 && p <= 1 ? cephes::ndtri(p) : NAN; }

double gammainc(double a, double x) {
    if (!(a >= 0 && x >= 0) || (a == 0 && x == 0)) return NAN;
    return a == 0 || std::isinf(x) ? 1 : cephes::igamma(a, x);
}

double gammaincc(double a, double x) {
    return a > 0 && x > 0 && std::isfinite(x) ? cephes::igammac(a, x) : 1 - gammainc(a, x);
}

double betainc(double a, double b, double x) {
    return a > 0 && b > 0 && x >= 0 && x <= 1 ? cephes::betainc(a, b, x) : NAN;
}

double bessel_i0(double x) { return cephes::bessel_i0(x); }
double bessel_i1(double x) { return cephes::bessel_i1(x); }
double bessel_i0e(double x) { return cephes::bessel_i0e(x); }
double bessel_i1e(double x) { return cephes::bessel_i1e(x); }
double bessel_k0e(double x) { return x >= 0 ? cephes::bessel_k0e(x) : NAN; }
double bessel_k1e(double x) { return x >= 0 ? cephes::bessel_k1e(x) : NAN; }

}  // namespace ks::library
