// Calls a kernel from C++, on scalars and rectangular arrays.
// See Note [Calling convention] in entry.h.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

#include "../entry.h"
#include "../runtime/platform.h"

namespace ks {

struct FlatKernel {
    int (*call)(const char* words, void** pointers, void* results);
    void (*free)(void* data);
    Request request;
    std::vector<Integer> layouts;  // one for each result; 0 for a scalar
    std::vector<std::string> sites = {};  // see Note [Sites] in cpp/translation.py

    std::string located(const char* message) const {
        char* cause;
        size_t site = *message == 1 ? std::strtoul(message + 1, &cause, 10) : sites.size();
        return site < sites.size() ? sites[site] + cause : message;
    }
};

class FlatCall {
   public:
    struct Result {
        Integer word = 0;      // a scalar
        void* data = nullptr;  // an array, freed with the call unless this is cleared
        std::vector<Integer> shape;

        double as_double() const {
            double x;
            std::memcpy(&x, &word, sizeof x);
            return x;
        }
    };
    std::vector<Result> results;

    explicit FlatCall(const FlatKernel& kernel) : kernel(kernel) {
        words.resize(sizeof(Request) / sizeof(Integer));
        std::memcpy(words.data(), &kernel.request, sizeof(Request));
    }
    FlatCall(const FlatCall&) = delete;

    ~FlatCall() {
        for (Result& result : results)
            if (result.data) kernel.free(result.data);
        for (void* block : blocks) kernel.free(block);
    }

    void pass(Integer n) { words.push_back(n); }
    void pass(double x) { std::memcpy(&words.emplace_back(), &x, sizeof x); }
    void pass(const char* text) {
        pointers.push_back((void*)text);
        words.push_back(std::strlen(text));
    }
    void pass(const void* data, const int64_t* shape, Integer rank) {
        pointers.push_back((void*)data);
        words.push_back(rank);
        words.insert(words.end(), shape, shape + rank);
    }

    // Fills in `results`, or throws a std::runtime_error.
    void run() {
        Integer size = sizeof(Report) / sizeof(Integer);
        for (Integer layout : kernel.layouts) {
            if (layout) words.push_back(layout);
            size += is_nested(layout) ? 3 : 1 + rank_of(layout);
        }
        std::vector<Integer> reply(size);
        results.resize(kernel.layouts.size());
        blocks.reserve(results.size() + 1);
        if (kernel.call((const char*)words.data(), pointers.data(), reply.data()) != succeeded) {
            char* message = (char*)reply[0];
            if (message) blocks.push_back(message);
            throw std::runtime_error(kernel.located(message ? message : "out of memory"));
        }
        const Integer* next = reply.data() + sizeof(Report) / sizeof(Integer);
        bool rectangular = true;
        for (size_t k = 0; k < results.size(); ++k)
            rectangular &= take(results[k], kernel.layouts[k], next);
        if (!rectangular)
            throw std::runtime_error("the result is ragged: its rows have different sizes");
    }

   private:
    platform::DefaultFloatMode mode;  // the caller converts scalars between float and double
    const FlatKernel& kernel;
    std::vector<Integer> words;
    std::vector<void*> pointers, blocks;

    static bool is_nested(Integer layout) { return layout & (layout - 1); }
    static int rank_of(Integer layout) { return layout ? 64 - __builtin_clzl(layout) : 0; }

    // Says whether the result is rectangular.
    bool take(Result& result, Integer layout, const Integer*& next) {
        if (!layout) return result.word = *next++, true;
        result.data = (void*)*next++;
        int rank = rank_of(layout);
        if (!is_nested(layout)) return result.shape.assign(next, next + rank), next += rank, true;
        const Integer* extents = (const Integer*)*next;
        next += 2;
        blocks.push_back((void*)extents);
        bool rectangular = measure(result.shape, 0, layout, extents);
        result.shape.resize(rank);  // an axis beneath an empty one is empty
        return rectangular;
    }

    // The first tensor at each depth gives the extents, and all others must have them too.
    static bool measure(std::vector<Integer>& shape, size_t axis, Integer layout,
                        const Integer*& extents) {
        int rank = __builtin_ctzl(layout) + 1;
        Integer elements = 1;
        for (int k = 0; k < rank; ++k, ++axis, ++extents) {
            if (axis == shape.size()) shape.push_back(*extents);
            if (shape[axis] != *extents) return false;
            elements *= *extents;
        }
        for (Integer i = 0; is_nested(layout) && i < elements; ++i)
            if (!measure(shape, axis, layout >> rank, extents)) return false;
        return true;
    }
};

}  // namespace ks
