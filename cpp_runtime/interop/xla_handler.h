// The handler through which XLA calls every kernel. A call names its kernel by a key.
#pragma once

#include <map>
#include <mutex>

#include "flat_call.h"
#include "xla/ffi/api/ffi.h"

namespace ks::xla_handler {

namespace ffi = xla::ffi;

static std::mutex mutex;
// Only ever added to, and never destroyed: XLA runs ahead of Python, and may outlast it.
static auto& kernels = *new std::map<std::string, FlatKernel, std::less<>>;

inline const FlatKernel& kernel_of(std::string_view key) {
    std::lock_guard locked(mutex);
    auto found = kernels.find(key);
    if (found == kernels.end())
        throw std::runtime_error("this computation's ksc function was not traced in this process");
    return found->second;
}

template <class Narrow>
const Integer* widen(const ffi::AnyBuffer& buffer, std::vector<std::vector<Integer>>& copies) {
    const Narrow* data = (const Narrow*)buffer.untyped_data();
    return copies.emplace_back(data, data + buffer.element_count()).data();
}

inline void require_signed(const uint64_t* data, size_t count) {
    for (size_t i = 0; i < count; ++i)
        if (data[i] > INT64_MAX)
            throw std::runtime_error("the argument " + std::to_string(data[i]) +
                                     " is too large for an Integer");
}

// Unless it is told otherwise, JAX has integers of 32 bits. `widened` holds their copies.
inline void pass(FlatCall& call, const ffi::AnyBuffer& buffer,
                 std::vector<std::vector<Integer>>& widened) {
    const void* data = buffer.untyped_data();
    switch (buffer.element_type()) {
        case ffi::S32: data = widen<int32_t>(buffer, widened); break;
        case ffi::U32: data = widen<uint32_t>(buffer, widened); break;
        case ffi::U64: require_signed((const uint64_t*)data, buffer.element_count()); break;
        default: break;
    }
    auto shape = buffer.dimensions();
    if (shape.size()) return call.pass(data, shape.begin(), shape.size());
    switch (buffer.element_type()) {
        case ffi::F32: return call.pass(double(*(const float*)data));
        case ffi::F64: return call.pass(*(const double*)data);
        case ffi::PRED: return call.pass(Integer(*(const uint8_t*)data));
        default: return call.pass(*(const Integer*)data);
    }
}

// Arrays without elements agree if they do up to the first empty axis: there are no rows to ask.
inline void check_shape(const FlatCall::Result& result, const ffi::AnyBuffer& buffer) {
    auto shape = buffer.dimensions();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (result.shape[axis] != shape[axis])
            throw std::runtime_error("a result has size " + std::to_string(result.shape[axis]) +
                                     ", but its [shape f] gave " + std::to_string(shape[axis]));
        if (shape[axis] == 0) return;
    }
}

inline void receive(const FlatCall::Result& result, const ffi::AnyBuffer& buffer) {
    check_shape(result, buffer);
    void* target = buffer.untyped_data();
    bool is_scalar = result.shape.empty();
    const void* source = is_scalar ? &result.word : result.data;
    if (buffer.element_type() == ffi::S32) {
        for (size_t i = 0, count = buffer.element_count(); i < count; ++i) {
            Integer n = ((const Integer*)source)[i];
            if ((((int32_t*)target)[i] = int32_t(n)) != n)
                throw std::runtime_error("the Integer " + std::to_string(n) +
                                         " does not fit in 32 bits: set jax_enable_x64");
        }
    } else if (is_scalar && buffer.element_type() == ffi::F32) {
        *(float*)target = float(result.as_double());
    } else if (is_scalar && buffer.element_type() == ffi::PRED) {
        *(bool*)target = result.word;
    } else if (buffer.size_bytes()) {
        std::memcpy(target, source, buffer.size_bytes());
    }
}

inline ffi::Error run(std::string_view key, ffi::RemainingArgs args, ffi::RemainingRets results) {
    try {
        FlatCall call(kernel_of(key));
        std::vector<std::vector<Integer>> widened;
        for (size_t k = 0; k < args.size(); ++k) pass(call, *args.get<ffi::AnyBuffer>(k), widened);
        call.run();
        for (size_t k = 0; k < results.size(); ++k)
            receive(call.results[k], **results.get<ffi::AnyBuffer>(k));
        return ffi::Error::Success();
    } catch (const std::exception& error) {
        return ffi::Error::InvalidArgument(error.what());
    }
}

#pragma GCC visibility push(default)

extern "C" void ks_register(const char* key, decltype(FlatKernel::call) call,
                            decltype(FlatKernel::free) free, int threads, const Integer* layouts,
                            int count, const char** sites, int site_count) {
    std::lock_guard locked(mutex);
    FlatKernel kernel{call, free, {threads}, {layouts, layouts + count}};
    kernel.sites.assign(sites, sites + site_count);
    kernels.try_emplace(key, kernel);
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    ks_handler, run, ffi::Ffi::Bind().Attr<std::string_view>("key").RemainingArgs().RemainingRets());

#pragma GCC visibility pop

}  // namespace ks::xla_handler
