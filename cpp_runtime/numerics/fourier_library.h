// What fourier_definitions.h takes from Eigen.
#pragma once

namespace ks::library {

#ifdef __AVX512F__
constexpr int pack = 8;
#else
constexpr int pack = 4;
#endif

// So many complex numbers.
struct [[gnu::may_alias]] alignas(pack * sizeof(double)) Pack {
    double part[2][pack];
};

// The sums of x[j] exp(−2πi jk / n), for n > 0. Either each lane holds a vector, or one vector fills
// all the lanes, and then zeros must fill up its last pack. Gives false if memory runs out.
bool transform(Pack* target, const Pack* source, int n, bool is_one) noexcept;

}  // namespace ks::library
