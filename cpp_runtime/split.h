// How a parallel loop is divided. The division depends only on sizes and the number of threads,
// and the parts' sums are added in order, so a result is the same every time.
#pragma once

#include "deferred.h"
#include "threads.h"

namespace ks {

// A buffer that all parts add to. The first part has the buffer itself, and each other a copy.
template <class S>
struct Copies {
    Context* owner;
    S *original, *others;
    Integer size, stride;

    S* cleared(int part) const {
        return part ? ks::cleared(others + (part - 1) * stride, size) : original;
    }
    void merge(int parts) const {
        for (int part = 1; part < parts; ++part)
            add_elements(*owner, original, others + (part - 1) * stride, size, nullptr);
    }
};

struct Split {
    static constexpr double least_work = 1e5;  // scalar cycles that make a thread worth waking

    Integer start, stop, share;
    int parts;
    double first = 1, last = 1;  // how much work there is at each end

    // `work` is in scalar cycles; `copied` is how many elements each part needs a copy of.
    Split(const Context& ctx, Integer start, Integer stop, Integer grain, double work, Integer copied,
          Integer least = 1)
        : start(start), stop(stop), share(stop - start), parts(1) {
        double worthwhile = work / (least_work + 8.0 * double(copied));
        Integer most = worthwhile < ctx.threads ? Integer(worthwhile) : ctx.threads;
        if (most < 2 || share < 2) return;
        share = max((share - 1) / most + 1, least);
        if (share < 4 * grain && grain > width) grain = width;
        share = (share + grain - 1) / grain * grain;
        parts = int((stop - start - 1) / share + 1);
    }

    // For a triangle, whose parts should have equal areas.
    Split tilted(Integer at_first, Integer at_last) const {
        Split other = *this;
        other.first = max(at_first, Integer(1)), other.last = max(at_last, Integer(1));
        return other;
    }

    Integer edge(int part) const {
        if (part == 0 || part == parts) return part ? stop : start;
        if (first == last) return start + part * share;
        const double area = double(part) / parts;
        const double here = __builtin_sqrt(first * first * (1 - area) + last * last * area);
        return start + Integer((stop - start) * area * (first + last) / (first + here) + 0.5);
    }

    template <class S>
    Copies<S> copies(Context& ctx, S* buffer, Integer size, Site site) const {
        Integer stride = (size + 31) & -32l;  // no two parts share a cache line
        return {&ctx, buffer, ctx.stack.alloc<S>((parts - 1) * stride, site), size, stride};
    }

    template <class F>
    void run(Context& ctx, F&& body) const {
        parts == 1 ? body(ctx, 0) : parallel(ctx, parts, body);
    }
};

}  // namespace ks
