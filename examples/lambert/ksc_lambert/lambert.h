// Lambert's W and Wright's omega on the real line.
#pragma once

#include <cmath>

namespace lambert {

// Solves w + log w = x by Newton's method.
inline double omega(double x) {
    if (x < -40 || std::isinf(x)) return std::exp(x);
    double w = x > 1 ? x - std::log(x) : std::log1p(std::exp(x));
    for (int i = 0; i < 6; ++i) w += w / (1 + w) * (x - w - std::log(w));
    return w;
}

// Solves w exp(w) = x by Halley's method.
inline double w(double x) {
    if (x > 1) return omega(std::log(x));
    double p = std::sqrt(2 * (std::exp(1.0) * x + 1));  // the variable of the series at -1/e
    double w = x < -0.25 ? -1 + p * (1 - p * (1.0 / 3 - p * 11 / 72)) : std::log1p(x);
    for (int i = 0; i < 5 && p > 1e-4; ++i) {
        double residual = w - x * std::exp(-w);
        w -= residual / (w + 1 - (w + 2) * residual / (2 * w + 2));
    }
    return x < -1 / std::exp(1.0) ? NAN : w;
}

}  // namespace lambert
