// OpenBLAS, as the package scipy-openblas32 builds it. KS_BLAS says that a kernel is linked to it.
#pragma once

#ifdef KS_BLAS
extern "C" {
int scipy_openblas_get_num_threads();
void scipy_openblas_set_num_threads(int);
void scipy_cblas_dgemm(int, int, int, int, int, int, double, const void*, int, const void*, int,
                       double, void*, int);
void scipy_cblas_sgemm(int, int, int, int, int, int, float, const void*, int, const void*, int,
                       float, void*, int);
}
#endif

namespace ks {

void borrow_blas(int (*get_threads)(), void (*set_threads)(int));
void return_blas(void (*set_threads)(int));

// For a scope, BLAS has one thread: kernels divide their own work, in the same way every time. The
// host may use the same library, so the number goes back when the last such scope ends.
struct SerialBlas {
#ifdef KS_BLAS
    SerialBlas() { borrow_blas(scipy_openblas_get_num_threads, scipy_openblas_set_num_threads); }
    ~SerialBlas() { return_blas(scipy_openblas_set_num_threads); }
#endif
};

}  // namespace ks
