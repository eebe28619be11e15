// The functions of special_library.h that take several numbers, for a Float and for its lanes.
#pragma once

#include "../lanes_memory.h"
#include "special_library.h"

namespace ks::library {

template <void (*function)(double*, int)>
KS_INLINE Float of(Float x) {
    double number = x;
    return function(&number, 1), Float(number);
}
template <void (*function)(double*, int)>
KS_INLINE Floats of(Floats x) {
    Doubles numbers = __builtin_convertvector(x, Doubles);
    return function((double*)&numbers, width), __builtin_convertvector(numbers, Floats);
}

}  // namespace ks::library
