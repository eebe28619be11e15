// What the functions of an exported C header are made of. An array is a struct of `data` and `shape`.
#pragma once

#include "../runtime.h"
#include "flat_call.h"

namespace ks::c_api {

static thread_local char last_error[sizeof Error::message];

template <class Work>
int guarded(const FlatKernel& kernel, Work work) noexcept {
    try {
        FlatCall call(kernel);
        work(call);
        return 0;
    } catch (const std::exception& error) {
        snprintf(last_error, sizeof last_error, "%s", error.what());
        return 1;
    }
}

[[noreturn]] inline void refuse(const char* name, const char* cause) {
    throw std::runtime_error(std::string("parameter '") + name + "' " + cause);
}

inline void pass_text(FlatCall& call, const char* name, const char* text) {
    if (!text) refuse(name, "is null");
    call.pass(text);
}

template <class Array>
void pass_array(FlatCall& call, const char* name, const Array& array) {
    bool needs_data = !same_type<decltype(array.data), const void*>;
    for (Integer extent : array.shape) {
        if (extent < 0) refuse(name, "has a negative size");
        needs_data &= extent > 0;
    }
    if (needs_data && !array.data) refuse(name, "has null data");
    call.pass(array.data, array.shape, sizeof array.shape / sizeof(Integer));
}

// The arrays of one tensor of tuples share its axes.
template <class First, class Other>
void require_alike(const char* name, const First& first, const Other& other, int axes) {
    for (int axis = 0; axis < axes; ++axis)
        if (first.shape[axis] != other.shape[axis])
            refuse(name, "differs in size from the other arrays of its tensor");
}

inline void receive(FlatCall::Result& result, Float* x) { *x = Float(result.as_double()); }
inline void receive(FlatCall::Result& result, int64_t* n) { *n = result.word; }
inline void receive(FlatCall::Result& result, Bool* b) { *b = result.word; }

template <class Array>
void receive(FlatCall::Result& result, Array* array) {
    array->data = decltype(array->data)(result.data);
    result.data = nullptr;
    for (size_t axis = 0; axis < result.shape.size(); ++axis) array->shape[axis] = result.shape[axis];
}

}  // namespace ks::c_api
