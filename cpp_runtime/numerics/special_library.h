// What special_definitions.h takes from Eigen and from the C library: see special.ks.
#pragma once

namespace ks::library {

double ndtri(double p);
double gammainc(double a, double x), gammaincc(double a, double x);
double betainc(double a, double b, double x);
double bessel_i0(double), bessel_i1(double), bessel_i0e(double), bessel_i1e(double);
double bessel_k0e(double), bessel_k1e(double);

// The C library's take time in proportion to the order.
inline double bessel_j(long n, double x) { return __builtin_jn(int(n), x); }
inline double bessel_y(long n, double x) { return __builtin_yn(int(n), x); }

}  // namespace ks::library
