// The types in which a user's C++ implements an edef, under the names that Knossos gives them.
//
// A user's code is compiled with `ks` defined as `ks_foreign`. So its names cannot clash with the
// runtime's, and its `String` can be a std::string.
#ifndef KS_KNOSSOS_H  // not `#pragma once`: generated files hold a copy
#define KS_KNOSSOS_H

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdlib>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#ifndef KS_FLOAT
#define KS_FLOAT double
#endif

#define KS_ASSERT(condition) \
    ((condition) ? void() : throw std::runtime_error("assertion failed: " #condition))

namespace ks_foreign {

using Float = KS_FLOAT;
using Integer = long;
using Bool = bool;
using String = std::string;

template <class... Members>
using Tuple = std::tuple<Members...>;
using std::get;

template <class... Members>
Tuple<Members...> make_Tuple(Members... members) {
    return Tuple<Members...>(std::move(members)...);
}

// Owns tensors' elements until it is reset or destroyed.
class allocator {
   public:
    explicit allocator(std::size_t /* capacity */ = 0) {}

    void* allocate(std::size_t bytes) {
        return make<std::max_align_t>(bytes / sizeof(std::max_align_t) + 1);
    }

    template <class T>
    T* make(std::size_t count) {
        T* elements = new T[count]();
        own(std::shared_ptr<T[]>(elements));
        return elements;
    }

    void own(std::shared_ptr<void> memory) { owned.push_back(std::move(memory)); }
    std::size_t mark() const { return owned.size(); }
    void reset(std::size_t mark = 0) { owned.resize(mark); }

   private:
    std::vector<std::shared_ptr<void>> owned;
};

// A reference to row-major elements. An index is an Integer for rank 1, and else a Tuple of them.
template <std::size_t Rank, class T>
class tensor {
    template <std::size_t... Axis>
    static auto index_of(const Integer* at, std::index_sequence<Axis...>) {
        if constexpr (Rank == 1)
            return at[0];
        else
            return make_Tuple(at[Axis]...);
    }

   public:
    using value_type = T;
    using index_type = decltype(index_of(nullptr, std::make_index_sequence<Rank>()));

    Integer extents[Rank] = {};
    T* elements = nullptr;

    tensor() = default;
    tensor(index_type size, T* data) : elements(data) { unpack(size, extents); }
    tensor(allocator* alloc, index_type size) : tensor(size, nullptr) {
        elements = alloc->make<T>(num_elements());
    }
    static tensor create(allocator* alloc, index_type size) { return tensor(alloc, size); }

    index_type size() const { return index_of(extents, std::make_index_sequence<Rank>()); }
    Integer outer_dimension() const { return extents[0]; }
    T* data() const { return elements; }

    Integer num_elements() const {
        Integer count = 1;
        for (Integer extent : extents)
            if (extent < 0 || __builtin_mul_overflow(count, extent, &count))
                throw std::length_error("a tensor's size is negative or too large");
        return count;
    }

    T& index(index_type where) const {
        Integer at[Rank], offset = 0;
        unpack(where, at);
        for (std::size_t axis = 0; axis < Rank; ++axis)
            offset = offset * extents[axis] + checked(at[axis], axis);
        return elements[offset];
    }

    // An element for rank 1, and else a tensor of one rank less.
    decltype(auto) operator[](Integer i) const {
        if constexpr (Rank == 1) {
            return index(i);
        } else {
            tensor<Rank - 1, T> row;
            std::copy(extents + 1, extents + Rank, row.extents);
            row.elements = elements + checked(i, 0) * row.num_elements();
            return row;
        }
    }

   private:
    static void unpack(index_type index, Integer* into) {
        if constexpr (Rank == 1)
            *into = index;
        else
            std::apply([&](auto... each) { ((*into++ = each), ...); }, index);
    }

    Integer checked(Integer i, std::size_t axis) const {
        if (i < 0 || i >= extents[axis])
            throw std::out_of_range("index " + std::to_string(i) + " is out of range for size " +
                                    std::to_string(extents[axis]));
        return i;
    }
};

template <class T>
using vec = tensor<1, T>;

template <std::size_t Rank, class T>
auto size(const tensor<Rank, T>& t) {
    return t.size();
}

template <std::size_t Rank, class T>
T& index(typename tensor<Rank, T>::index_type where, const tensor<Rank, T>& t) {
    return t.index(where);
}

}  // namespace ks_foreign

#endif
