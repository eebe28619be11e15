// The graph of a sparse Jacobian, and the matrix that it stands for: see Note [Terms].
//
// An entry is the sum, over the paths from its row to its unknown, of the products of the weights.
// Most rows have few paths, and those are simply walked. The other rows share their work. A vertex
// that many of them reach, and that reaches few unknowns, is *expanded* into a list of those, as in
// forward mode. Each row then sweeps down to such vertices, as in reverse mode. So neither a dense
// row nor a dense column costs more than its length.
#pragma once

#include "../box.h"
#include "arrays.h"

namespace ks::terms {

struct Unknown : Box {
    static constexpr Address own_tag = 2;  // that of a box is odd
    Integer column;
};

struct Scaled : Box {
    static constexpr Address own_tag = 4;
    Float weight;
    Bog term;
};

inline Bog unknown(Context& ctx, Integer column) {
    return &(*ctx.heap.alloc<Unknown>(1, nullptr) = {{Unknown::own_tag}, column});
}

inline Bog scaled(Context& ctx, Float weight, Bog term) {
    if (!term || weight == 0) return nullptr;
    return &(*ctx.heap.alloc<Scaled>(1, nullptr) = {{Scaled::own_tag}, weight, term});
}

struct Entry {
    Integer column;
    double value;
};

void quick_sort(void*, Address, Address, int (*)(const void*, const void*)) asm("qsort");

template <class T>
struct List {
    Scratch& room;
    T* items = nullptr;
    Integer size = 0, capacity = 0;

    T& operator[](Integer i) { return items[i]; }
    T& last() { return items[size - 1]; }
    T pop() { return items[--size]; }
    void push(T item) {
        if (KS_UNLIKELY(size == capacity)) reserve(2 * size + 64);
        items[size++] = item;
    }
    [[gnu::noinline]] void reserve(Integer count) {
        items = copied(room.alloc<T>(capacity = count), items, size);
    }
};

// A number for each term, at first 0. Terms are at least 16 bytes long, and lie close together, so
// each page of them gets an array.
class Numbering {
    struct Page {
        Address name;
        int* numbers;
    };
    Scratch& room;
    Page* pages = nullptr;
    Integer capacity = 0, count = 0;

    Page& place(Address name) {
        Address k = name * 0x9e3779b97f4a7c15ul >> 32;
        while (pages[k &= capacity - 1].numbers && pages[k].name != name) ++k;
        return pages[k];
    }

    [[gnu::noinline]] void grow() {
        const Page *old = pages, *const end = pages + capacity;
        capacity = capacity ? 4 * capacity : 64;
        pages = cleared(room.alloc<Page>(capacity), capacity);
        for (; old != end; ++old)
            if (old->numbers) place(old->name) = *old;
    }

   public:
    explicit Numbering(Scratch& room) : room(room) {}

    int& operator[](Bog term) {
        if (KS_UNLIKELY(2 * count >= capacity)) grow();
        Page& page = place(Address(term) >> 16);
        if (KS_UNLIKELY(!page.numbers))
            page = {Address(term) >> 16, cleared(room.alloc<int>(4096), 4096)}, ++count;
        return page.numbers[Address(term) >> 4 & 4095];
    }
};

// Adds up the entries of one row at a time, and keeps them in order of their columns.
class Rows {
    struct Cell {
        double total;
        Integer round;
    };
    Cell* const cells;
    List<Integer> touched;
    Integer round = 1;

   public:
    List<Entry> entries;

    Rows(Scratch& room, Integer columns)
        : cells(cleared(room.alloc<Cell>(columns), columns)), touched{room}, entries{room} {}

    void add(Integer column, double value) {
        if (cells[column].round != round) cells[column] = {0, round}, touched.push(column);
        cells[column].total += value;
    }

    void abandon() { touched.size = 0, ++round; }

    void finish() {
        constexpr auto order = [](const void* a, const void* b) {
            return *(const Integer*)a < *(const Integer*)b ? -1 : 1;
        };
        if (touched.size > 32) quick_sort(touched.items, touched.size, sizeof(Integer), order);
        for (Integer i = 1; i < touched.size; ++i) {
            Integer column = touched[i], j = i;
            for (; j > 0 && touched[j - 1] > column; --j) touched[j] = touched[j - 1];
            touched[j] = column;
        }
        for (Integer i = 0; i < touched.size; ++i)
            if (double total = cells[touched[i]].total) entries.push({touched[i], total});
        abandon();
    }
};

// Follows each path, or gives up if there are many.
inline bool walk(Bog term, double weight, int& steps, Rows& rows) {
    for (; --steps > 0;) {
        if (term->tag == Unknown::own_tag) return rows.add(((Unknown*)term)->column, weight), true;
        if (term->tag == Scaled::own_tag) {
            weight *= ((Scaled*)term)->weight, term = ((Scaled*)term)->term;
            if (weight == 0) return true;
        } else {
            if (!walk(((BoxSum*)term)->later, weight, steps, rows)) return false;
            term = ((BoxSum*)term)->earlier;
        }
    }
    return false;
}

inline double times(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

// The terms that some rows reach, numbered so that each comes after its parts. Vertex 0 is zero.
// A multiple becomes the weight of an edge, so that all the multiples of a term share its list.
class Graph {
    struct Vertex {
        int parts[2];
        double weights[2];
        Entry* list;  // once it is expanded
        int length, size_class;
        int readers;               // that are not expanded
        int paths, first, last;    // bounds on the number of the rows that reach it, and on theirs
        int swept_by;
        double share;              // in that row
        int reach() const { return last - first < paths ? last - first + 1 : paths; }
    };
    Scratch& room;
    Numbering numbers;
    List<Vertex> vertices;
    List<Bog> unnumbered;
    List<int> pending, order;
    Entry* free_lists[32] = {};  // by the logarithm of their room

    Entry* new_list(Vertex& v, int most) {
        v.size_class = 63 - __builtin_clzl(2l * most - 1);
        Entry*& head = free_lists[v.size_class];
        if (!head) return v.list = room.alloc<Entry>(1l << v.size_class);
        return v.list = head, head = *(Entry**)head, v.list;
    }

    void done_with(Vertex& v) {
        if (--v.readers || !v.length) return;
        *(Entry**)v.list = free_lists[v.size_class];
        free_lists[v.size_class] = v.list;
    }

    static void reached(Vertex& v, int paths, int first, int last) {
        ++v.readers;
        v.first = v.paths && v.first < first ? v.first : first;
        v.last = v.last > last ? v.last : last;
        v.paths = v.paths < (1 << 30) - paths ? v.paths + paths : 1 << 30;
    }

    // Unless the two weights' product is out of range, which a whole path's need not be.
    void skip_multiple(int& part, double& weight) {
        const Vertex& v = vertices[part];
        if (v.parts[0] && !v.parts[1] && __builtin_isnormal(weight * v.weights[0]))
            part = v.parts[0], weight *= v.weights[0];
    }

    void expand(Vertex& v, Vertex& a, Vertex& b) {
        const Entry *x = a.list, *const x_end = x + a.length, *y = b.list, *const y_end = y + b.length;
        Entry* out = new_list(v, a.length + b.length);
        while (x != x_end || y != y_end) {
            const Integer column = y == y_end || (x != x_end && x->column < y->column) ? x->column : y->column;
            double value = 0;
            if (x != x_end && x->column == column) value += times(v.weights[0], x++->value);
            if (y != y_end && y->column == column) value += times(v.weights[1], y++->value);
            *out++ = {column, value};
        }
        v.length = int(out - v.list);
        room.ctx.spend(v.length);
        done_with(a), done_with(b);
    }

   public:
    explicit Graph(Scratch& room)
        : room(room), numbers(room), vertices{room}, unnumbered{room}, pending{room}, order{room} {
        vertices.push({});
    }

    void add_row(Bog root, int row) {
        for (unnumbered.push(root); unnumbered.size;) {
            const Bog term = unnumbered.last();
            const bool is_sum = term->tag == BoxSum::sum_tag, is_scaled = term->tag == Scaled::own_tag;
            const Bog parts[2] = {is_sum ? ((BoxSum*)term)->earlier : is_scaled ? ((Scaled*)term)->term : nullptr,
                                  is_sum ? ((BoxSum*)term)->later : nullptr};
            Vertex v{{}, {is_scaled ? ((Scaled*)term)->weight : 1.0, 1.0}};
            for (int k = 0; k < 2; ++k)
                if (parts[k] && !(v.parts[k] = numbers[parts[k]])) unnumbered.push(parts[k]);
            if (unnumbered.last() != term) continue;
            if (int& number = numbers[unnumbered.pop()]; !number) {
                for (int k = 0; k < 2; ++k) skip_multiple(v.parts[k], v.weights[k]);
                if (!parts[0]) *new_list(v, v.length = 1) = {((Unknown*)term)->column, 1};
                if (vertices.size >> 31) fail(room.site, "out of memory: the Jacobian has too many terms");
                number = int(vertices.size), vertices.push(v), room.ctx.spend(1);
            }
        }
        reached(vertices[numbers[root]], 1, row, row);
    }

    void expand_shared() {
        for (Integer k = vertices.size; --k;)
            for (int part : vertices[k].parts)
                if (const Vertex& v = vertices[k]; v.paths) reached(vertices[part], v.paths, v.first, v.last);
        for (Integer k = 1; k < vertices.size; ++k) {
            Vertex &v = vertices[k], &a = vertices[v.parts[0]], &b = vertices[v.parts[1]];
            const bool is_ready = v.paths && a.list && (b.list || !v.parts[1]);
            if (is_ready && Integer(a.length) + b.length < 2l * v.reach()) expand(v, a, b);
        }
    }

    // `row` is positive, and another at each call.
    void sweep(Bog root, int row, Rows& rows) {
        for (pending.push(numbers[root]); pending.size;) {  // a negative vertex has had its parts
            const int k = pending.pop();
            if (k < 0) order.push(-k);
            if (k <= 0 || vertices[k].swept_by == row) continue;
            Vertex& v = vertices[k];
            v.swept_by = row, v.share = 0, pending.push(-k);
            if (!v.list) pending.push(v.parts[0]), pending.push(v.parts[1]);
        }
        for (vertices[order.last()].share = 1; order.size;) {
            const Vertex& v = vertices[order.pop()];
            room.ctx.spend(1 + v.length);
            if (v.share == 0) continue;
            for (const Entry* e = v.list; e != v.list + v.length; ++e)
                if (e->value != 0) rows.add(e->column, v.share * e->value);
            if (v.list) continue;
            for (int k = 0; k < 2; ++k) vertices[v.parts[k]].share += times(v.weights[k], v.share);
        }
        rows.finish();
    }
};

[[gnu::noinline]] inline Bog collected(Context& ctx, const Array<1, Bog>& terms, Integer columns,
                                       Site site) {
    const Integer count = terms.dim[0];
    if ((count | columns) >> 30) fail(site, "a sparse Jacobian may have at most 2^30 rows and columns");
    Scratch room{ctx, site};
    Rows rows(room, columns);
    List<Integer> shared{room};
    Integer* const found_at = room.alloc<Integer>(count);
    const auto starts = new_array<Integer>(ctx, site, count + 1);  // at first, the rows' lengths
    auto record = [&](Integer i) { data(starts)[i] = rows.entries.size - found_at[i]; };

    rows.entries.reserve(4 * count);
    for (Integer i = 0; i < count; ++i) {
        int steps = 400;
        ctx.spend(16);
        found_at[i] = rows.entries.size;
        if (!data(terms)[i] || walk(data(terms)[i], 1, steps, rows))
            rows.finish(), record(i);
        else
            rows.abandon(), shared.push(i);
    }
    Graph graph(room);
    for (int k = 0; k < shared.size; ++k) graph.add_row(data(terms)[shared[k]], k);
    graph.expand_shared();
    for (int k = 0; k < shared.size; ++k) {
        found_at[shared[k]] = rows.entries.size;
        graph.sweep(data(terms)[shared[k]], k + 1, rows), record(shared[k]);
    }

    const auto values = new_array(ctx, site, rows.entries.size);
    const auto indices = new_array<Integer>(ctx, site, rows.entries.size);
    Integer next = 0;
    for (Integer i = 0; i < count; ++i) {
        const Entry *e = rows.entries.items + found_at[i], *const end = e + data(starts)[i];
        for (data(starts)[i] = next; e != end; ++e, ++next)
            data(values)[next] = Float(e->value), data(indices)[next] = e->column;
    }
    data(starts)[count] = next;
    return box(ctx, values, indices, starts);
}

}  // namespace ks::terms
