// What special_definitions.h takes from Eigen and from the C library: see special.ks.
#pragma once

namespace ks::library {

// Eigen has these for its own vectors too. Each overwrites so many numbers.
void ndtri(double* p, int count), bessel_i0e(double* x, int count), bessel_i1e(double* x, int count);

double gammainc(double a, double x), gammaincc(double a, double x);
double betainc(double a, double b, double x);
double bessel_k0e(double), bessel_k1e(double);

// The C library's is not quite exact at whole numbers, where a factorial should be.
inline double gamma(double x) {
    if (!(x >= 1 && x <= 23 && x == int(x))) return __builtin_tgamma(x);
    double product = 1;
    while (--x > 1) product *= x;
    return product;
}

// The C library's take time in proportion to the order.
inline double bessel_j(long n, double x) { return __builtin_jn(int(n), x); }
inline double bessel_y(long n, double x) { return __builtin_yn(int(n), x); }

}  // namespace ks::library
