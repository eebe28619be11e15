// What fourier_definitions.h takes from Eigen. A complex number is two doubles.
#pragma once

namespace ks::library {

// The sums of x[j] exp(∓2πi jk / n), which are not scaled. A real vector has n / 2 + 1 of them.
enum class Transform { forward, backward, from_real, to_real };

// Gives false if memory runs out. The size is at least 1.
bool transform(Transform, double* target, const double* source, int n) noexcept;

}  // namespace ks::library
