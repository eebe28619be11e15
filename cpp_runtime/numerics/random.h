// Philox 4x64-10, the counter-based generator of `numpy.random.Philox`: see probability.ks.
#pragma once

#include "../lanes.h"

namespace ks {

// Each counter of Philox gives four words, and NumPy starts from the counter 1.
inline Integer random_bits(Integer key, Integer position) {
    Address x[4] = {Address(position) / 4 + 1}, k[2] = {Address(key)};
#pragma GCC unroll 10
    for (int round = 0; round < 10; ++round) {
        const auto a = __uint128_t(x[0]) * 0xD2E7470EE14C6C93, b = __uint128_t(x[2]) * 0xCA5A826395121157;
        x[0] = Address(b >> 64) ^ x[1] ^ k[0], x[1] = Address(b);
        x[2] = Address(a >> 64) ^ x[3] ^ k[1], x[3] = Address(a);
        k[0] += 0x9E3779B97F4A7C15, k[1] += 0xBB67AE8584CAA73B;
    }
    return Integer(x[position & 3]);
}

// As many of the leading bits as a Float holds, so that none rounds up to 1.
inline Float unit_fraction(Integer bits) {
    constexpr int digits = is_double ? 53 : 24;
    return Float(Integer(Address(bits) >> (64 - digits))) / Float(1l << digits);
}

}  // namespace ks
