// Lets C++ call a kernel with the values of knossos.h.
#pragma once

#include "../runtime.h"
#include "bridge.h"

namespace ks::bridge {

inline Integer default_threads() {
    for (const char* variable : {"KSC_NUM_THREADS", "OMP_NUM_THREADS"})
        if (const char* asked = getenv(variable); asked && atol(asked) > 0) return atol(asked);
    return cpu_limit();
}

// Runs `work(ctx)` as one call. Its heap, to which results refer, passes to the allocator.
template <class Work>
void call(allocator* alloc, bool recursive, Work work) {
    struct {
        Request request;
        Work* work;
    } words{{default_threads(), true, 0, 0}, &work};
    auto main = [](Context& ctx, Reader& in, Writer&) {
        Work& work = *(Work*)in.read<Integer>();
        guard(nullptr, "C++", [&] { work(ctx); });
    };
    Report report;
    if (enter(main, recursive, (const char*)&words, nullptr, &report) != succeeded) {
        std::shared_ptr<char> message(report.message, [](char* p) { p ? ks_free(p) : void(); });
        throw std::runtime_error(message ? message.get() : "out of memory");
    }
    alloc->own(std::shared_ptr<void>(report.tape, ks_free_tape));
}

// A result may be an argument or zero pages, which its new owner must be able to change.
template <int D, class S>
Array<D, S> own_copy(Context& ctx, Array<D, S> a) {
    a = force(ctx, a, nullptr);
    if (a.kind == flat) {
        Integer bytes = bytes_of_array(a.dim, D, stored_size<S>);
        void* copy = ctx.heap.alloc<char>(bytes, nullptr);
        a.data = bytes ? std::memcpy(copy, a.data, bytes) : copy;
    } else if constexpr (D > 1) {
        auto* parts = ctx.heap.alloc<Array<D - 1, S>>(a.dim[0], nullptr);
        for (Integer i = 0; i < a.dim[0]; ++i) parts[i] = own_copy(ctx, row(ctx, a, i));
        a.data = parts, a.kind = rows;
    }
    return a;
}

template <class Scalar>
Scalar own_copy(Context&, Scalar x) {
    return x;
}

template <class Main>
int run_main(Main main) {
    try {
        allocator alloc;
        main(&alloc);
    } catch (const std::exception& error) {
        fprintf(stderr, "%s\n", error.what());
        return 1;
    }
    return 0;
}

}  // namespace ks::bridge
