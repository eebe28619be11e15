// The one C signature that every kernel has.
//
// Note [Calling convention]
//     int ks_call(const char* words, void** pointers, void* results)
// `words` and `results` are rows of 64-bit words. `words` is a Request, then the arguments, then a
// layout for each array of the result. `results` receives a Report, then the result's leaves.
//
//     leaf            as an argument                  as a result
//     Float           a double                        a double
//     Integer, Bool   a word                          a word
//     String          its size; takes a pointer       data, size
//     Bog             takes a pointer                 a pointer
//     array           its shape; takes a pointer      flat: data, the extents
//                     to all its scalars, in order    nested: data, extents, their number
//
// A shape is a rank and that many extents. If the rank is less than the array's depth, the shapes of
// the elements follow. Bit k of a layout is set if a tensor of the type ends with axis k, and the
// extents of a nested result are those of its tensors, each before its elements'.
// The caller frees each `data` of an array, each `extents` and any message with `ks_free`, and any
// tape with `ks_free_tape`.
#pragma once

#include "array.h"
#include "context.h"
#include "deferred.h"

namespace ks {

struct Request {
    Integer threads;
    Integer keeps_tape;     // whether the result holds a Bog
    Integer work_budget;    // 0 for none
    Integer memory_budget;  // in bytes for each arena; 0 for none
};

struct Report {
    char* message;  // unless the status is `succeeded`; null if there was no memory for it
    Arena* tape;    // what the result's Bogs live in
    Integer work, bytes;
};

enum Status : int { succeeded, failed, interrupted, over_budget };

template <class S>
constexpr Integer stored_size = sizeof(S);
template <>
inline constexpr Integer stored_size<Unit> = 0;

class Reader {
   public:
    Reader(Context& ctx, const Integer* words, void* const* pointers)
        : ctx(ctx), words(words), pointers(pointers) {}

    template <class T>
    T read() {
        T value;
        take(value);
        return value;
    }

   private:
    Context& ctx;
    const Integer* words;
    void* const* pointers;

    void take(double& x) { __builtin_memcpy(&x, words++, sizeof x); }
    void take(float& x) { x = float(read<double>()); }
    void take(Integer& x) { x = *words++; }
    void take(Bool& x) { x = *words++ != 0; }
    void take(String& x) { x = {(const char*)*pointers++, *words++}; }
    void take(Bog& x) { x = Bog(*pointers++); }

    template <int D, class S>
    void take(Array<D, S>& a) {
        static_assert(sizeof a == (D + 2) * sizeof(Integer), "an array is data, extents and kind");
        char* data = (char*)*pointers++;
        take_array((Integer*)&a, D, stored_size<S>, data, nullptr, 0);
    }
    void take_array(Integer* array, int depth, Integer size, char*& data, const Integer* extents,
                    Integer rank);
};

class Writer {
   public:
    Writer(Context& ctx, Reader& layouts, Integer* words)
        : ctx(ctx), layouts(layouts), words(words) {}

    void write(double x) { __builtin_memcpy(words++, &x, sizeof x); }
    void write(float x) { write(double(x)); }
    void write(Integer x) { *words++ = x; }
    void write(Bool x) { *words++ = x; }
    void write(String x) { write(Integer(x.data)), write(x.size); }
    void write(Bog x) { write(Integer(x)); }

    template <int D, class S>
    void write_flat(Array<D, S> a) {
        finish(true, a.data, a.dim, D, stored_size<S>, layouts.read<Integer>());
    }

    template <int D, class S>
    [[gnu::noinline]] void write(Array<D, S> a) {
        Integer layout = layouts.read<Integer>();
        if (a.kind == deferred) a = force(ctx, a, nullptr);
        bool whole = a.kind == flat;
        if (!whole) gather(a, layout, true);
        finish(whole, a.data, a.dim, D, stored_size<S>, layout);
    }

   private:
    struct Buffer {
        char* data = nullptr;
        Integer size = 0, capacity = 0;
    };

    Context& ctx;
    Reader& layouts;
    Integer* words;
    Buffer scalars, extents;

    // `starts` says that `a` is a whole tensor of the type, not a row of one.
    template <int D, class S>
    [[gnu::cold, gnu::noinline]] void gather(Array<D, S> a, Integer layout, bool starts) {
        if (a.kind == deferred) a = force(ctx, a, nullptr);
        if (a.kind == flat) return gather_flat(a.data, a.dim, D, stored_size<S>, layout, starts);
        if (starts) append_extents(a.dim, layout);
        if constexpr (D > 1)
            for (Integer i = 0; i < a.dim[0]; ++i) gather(row(ctx, a, i), layout >> 1, layout & 1);
    }
    void gather_flat(const void* data, const Integer* dim, int depth, Integer size, Integer layout,
                     bool starts);
    void gather_extents(const Integer* dim, Integer layout, bool starts);
    void append_extents(const Integer* dim, Integer layout);
    void append(Buffer&, const void* data, Integer bytes);
    void finish(bool whole, const void* data, const Integer* dim, int depth, Integer size,
                Integer layout);
    void hand_over(Buffer&);
};

using Main = void(Context&, Reader&, Writer&);

// Runs a kernel, on a large stack of its own if it is recursive. Returns a Status.
int enter(Main*, bool recursive, const char* words, void** pointers, void* results) noexcept;

}  // namespace ks

#define KS_ENTRY(main, recursive)                                                \
    extern "C" int ks_call(const char* words, void** pointers, void* results) {  \
        return ks::enter(main, recursive, words, pointers, results);             \
    }
