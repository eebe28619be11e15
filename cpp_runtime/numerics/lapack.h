// LAPACK's routines in the precision of a Float. Its matrices are stored by columns.
//
// With KS_BLAS they are those of scipy-openblas32, and without it they have their usual names.
#pragma once

#include "arrays.h"

#ifdef KS_BLAS
#define KS_FORTRAN(name) scipy_##name##_
#else
#define KS_FORTRAN(name) name##_
#endif

// Fortran takes every argument by reference, and then the length of each string.
#define KS_ROUTINE(name, ...)                                                              \
    extern "C" void KS_FORTRAN(d##name)(__VA_ARGS__), KS_FORTRAN(s##name)(__VA_ARGS__);    \
    constexpr auto name = is_double ? KS_FORTRAN(d##name) : KS_FORTRAN(s##name);

namespace ks::lapack {

using Letter = const char*;
using Size = const int&;
using In = const void*;
using Out = void*;

KS_ROUTINE(potrf, Letter, Size, Out, Size, int&, long)
KS_ROUTINE(getrf, Size, Size, Out, Size, int*, int&)
KS_ROUTINE(geqrf, Size, Size, Out, Size, Out, Out, Size, int&)
KS_ROUTINE(orgqr, Size, Size, Size, Out, Size, In, Out, Size, int&)
KS_ROUTINE(syevd, Letter, Letter, Size, Out, Size, Out, Out, Size, int*, Size, int&, long, long)
KS_ROUTINE(gesdd, Letter, Size, Size, Out, Size, Out, Out, Size, Out, Size, Out, Size, int*, int&,
           long)
KS_ROUTINE(gbsv, Size, Size, Size, Size, Out, Size, int*, Out, Size, int&)

// Up to this size, plain loops finish before a routine has looked at its arguments.
constexpr Integer small = 8;

inline int size(double n, Site site) {
    if (n >= 0x1p31) fail(site, "a matrix is too large for LAPACK, which counts in 32 bits");
    return int(n);
}

// Asks a routine how much workspace it wants, and then runs it with that much. If the longer side
// of its matrix is small, asking would take as long as running.
template <class Routine>
void with_workspace(Scratch& scratch, Integer side, Routine routine) {
    Float wanted = 4096;
    if (side > small) routine(&wanted, -1);
    const int count = size(double(wanted) * (1 + 0x1p-20) + 1, scratch.site);  // it was rounded
    routine(scratch.alloc(count), count);
}

}  // namespace ks::lapack

#undef KS_ROUTINE
#undef KS_FORTRAN
