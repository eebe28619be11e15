// Matrix products of any shape and layout. The code is in `product_definitions.h`.
#pragma once

#include "context.h"

namespace ks {

// An operand, whose element (i, k) is at `data[i * row + k * step]`. A `strong` zero of its own
// makes a term zero, whatever the other operand is.
struct Factor {
    const Float* data;
    Integer row, step;
    bool strong;

    const Float& operator()(Integer i, Integer k) const { return data[i * row + k * step]; }
    Factor from(Integer i, Integer k) const { return {&(*this)(i, k), row, step, strong}; }
};

// Where the result goes. Its elements are doubles if it is `wide`: see Note [Long sums].
struct Totals {
    void* data;
    Integer row, column;
    bool wide;

    Totals(Float* data, Integer row, Integer column, bool wide = false)
        : data(data), row(row), column(column), wide(wide) {}
    template <class Double>
    Totals(Double* data, Integer row, Integer column) : Totals((Float*)data, row, column, true) {}

    Totals from(Integer i, Integer j) const {
        const Integer bytes = (i * row + j * column) * (wide ? sizeof(double) : sizeof(Float));
        return {(Float*)((char*)data + bytes), row, column, wide};
    }
};

// c(i, j) += sign * Σ_k a(i, k) b(j, k), for i < n, j < m and k < depth; or =, unless it `adds`.
// A size is the count of a loop, and so may be negative.
struct Product {
    Totals c;
    Factor a, b;
    Integer n, m, depth;
    Float sign = 1;
    bool adds = true;
};

constexpr Integer tiny_side = 12;

void multiply(Context&, const Product&, Site);

// One loop of a nest, and how far each operand moves in a step of it.
struct Digit {
    Integer count, c, a, b;
};

// The loops, outermost first, whose indices together are i, or j, or k.
struct Axis {
    static constexpr int most = 6;
    int rank;
    Digit digits[most];

    Integer size() const {
        Integer all = 1;
        for (int d = 0; d < rank; ++d) all *= max(digits[d].count, Integer(0));
        return all;
    }
};

// The sizes and strides are those of the axes. The product says only where its operands start.
void multiply(Context&, const Product&, const Axis& i, const Axis& j, const Axis& k, Site);

}  // namespace ks
