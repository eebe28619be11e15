// Arrays as arguments and results. See Note [Calling convention] in entry.h.
#pragma once

#include "memory.h"

namespace ks {

inline Integer bytes_of_array(const Integer* dim, int depth, Integer size) {
    for (int axis = 0; axis < depth; ++axis)
        if (dim[axis] == 0) return 0;
    for (int axis = 0; axis < depth; ++axis) {
        Integer bytes;
        if (__builtin_mul_overflow(size, dim[axis], &bytes) || bytes > 1l << 56)
            fail_to_allocate(dim[axis], size, nullptr);
        size = bytes;
    }
    return size;
}

// To NumPy any byte but 0 is true, whereas C++ assumes 1. Other bytes are mended in a copy.
inline const char* canonical_bools(Context& ctx, const char* data, Integer count) {
    unsigned long bits = 0, word;
    Integer i = 0;
    for (; i + 8 <= count; i += 8) memcpy(&word, data + i, 8), bits |= word;
    for (; i < count; ++i) bits |= (unsigned char)data[i];
    if (!(bits & ~0x0101010101010101ul)) return data;
    char* copy = ctx.heap.alloc<char>(count, nullptr);
    for (i = 0; i < count; ++i) copy[i] = data[i] != 0;
    return copy;
}

// Fills in an Array. If it is a row of a tensor, `extents` are those of its `rank` regular axes.
void Reader::take_array(Integer* array, int depth, Integer size, char*& data,
                        const Integer* extents, Integer rank) {
    if (rank == 0) {
        rank = *words++;
        extents = words;
        words += rank;
    }
    for (int axis = 0; axis < depth; ++axis) array[1 + axis] = axis < rank ? extents[axis] : 0;
    if (rank == depth) {
        Integer bytes = bytes_of_array(extents, depth, size);
        array[0] = Integer(size == sizeof(Bool) ? canonical_bools(ctx, data, bytes) : data);
        array[1 + depth] = flat;
        data += bytes;
        return;
    }
    Integer row_words = depth + 1;
    Integer* row = ctx.heap.alloc<Integer>(extents[0] * row_words, nullptr);
    array[0] = Integer(row);
    array[1 + depth] = rows;
    for (Integer i = 0; i < extents[0]; ++i, row += row_words)
        take_array(row, depth - 1, size, data, extents + 1, rank - 1);
}

void Writer::append(Buffer& buffer, const void* data, Integer bytes) {
    if (!buffer.data || bytes > buffer.capacity - buffer.size) {
        buffer.capacity = most(2 * buffer.capacity, buffer.size + bytes);
        char* larger = add_block(ctx, buffer.capacity, nullptr)->data();
        if (buffer.size) memcpy(larger, buffer.data, buffer.size);
        buffer.data = larger;
    }
    if (bytes) memcpy(buffer.data + buffer.size, data, bytes);
    buffer.size += bytes;
    ctx.spend(1 + bytes / 64);
}

void Writer::append_extents(const Integer* dim, Integer layout) {
    append(extents, dim, (__builtin_ctzl(layout) + 1) * sizeof(Integer));
}

void Writer::gather_extents(const Integer* dim, Integer layout, bool starts) {
    if (starts) append_extents(dim, layout);
    if (layout & (layout - 1))  // another tensor ends further in
        for (Integer i = 0; i < dim[0]; ++i) gather_extents(dim + 1, layout >> 1, layout & 1);
}

void Writer::gather_flat(const void* data, const Integer* dim, int depth, Integer size,
                         Integer layout, bool starts) {
    gather_extents(dim, layout, starts);
    append(scalars, data, bytes_of_array(dim, depth, size));
}

void Writer::hand_over(Buffer& buffer) {
    if (!buffer.data) append(buffer, nullptr, 0);
    Block::of(buffer.data)->returned = true;
    write(Integer(buffer.data));
    buffer = {};
}

// If the array is `whole`, its scalars are at `data`. Otherwise they have been gathered.
void Writer::finish(bool whole, const void* data, const Integer* dim, int depth, Integer size,
                    Integer layout) {
    bool nested = layout & (layout - 1);
    if (whole) {
        if (nested) gather_extents(dim, layout, true);
        Integer bytes = bytes_of_array(dim, depth, size);
        Block* block = ctx.blocks;
        while (block && block->data() != data) block = block->next;
        if (block && !block->returned && block->bytes == bytes)
            scalars.data = block->data();
        else
            append(scalars, data, bytes);
    }
    hand_over(scalars);
    if (nested) {
        Integer count = extents.size / sizeof(Integer);
        hand_over(extents);
        write(count);
    } else {
        extents = {};
        for (int axis = 0; axis < depth; ++axis) write(dim[axis]);
    }
}

}  // namespace ks
