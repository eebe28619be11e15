// Large stacks for recursive kernels. A thread's own is too small, and overflows without warning.
#pragma once

#include "memory.h"

namespace ks {

struct Task {
    void (*run)(void*);
    void* closure;

    template <class F>
    static Task of(F& f) {
        return {[](void* closure) { (*(F*)closure)(); }, &f};
    }
};

// It lives at the top of its own mapping. The stack grows down from it, towards `bottom`.
struct Fiber {
    static constexpr Integer step = 8 * MB;  // also the room left for the deepest frame

    char* bottom;
    char* floor;  // how far down the stack may have been used
    char* home;   // where the thread's own stack is free
    pthread_t thread;
    Fiber* next_idle;

    char* first_floor() { return (char*)(Address(this) & -Address(64 * KB)) - step; }

    static Fiber* take() {
        {
            Locked locked;
            if (Fiber* idle = runtime->idle_fibers) {
                runtime->idle_fibers = idle->next_idle;
                return idle;
            }
        }
        // Under a limit on address space, a smaller stack is better than none.
        for (Integer size = GB; size >= 4 * step; size /= 2) {
            int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
            char* bottom = (char*)mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, -1, 0);
            if (bottom == MAP_FAILED) continue;
            Fiber* fiber = (Fiber*)(bottom + size) - 1;
            fiber->bottom = bottom;
            fiber->floor = fiber->first_floor();
            return fiber;
        }
        fail(nullptr, "out of memory: there is no room for a stack");
    }

    void give_back() {
        char* kept = first_floor() - 7 * step;
        if (floor < kept) platform::discard(floor - step, kept - (floor - step));
        floor = first_floor();
        Locked locked;
        next_idle = runtime->idle_fibers;
        runtime->idle_fibers = this;
    }

    // The task must not throw.
    void run(Task task) {
        thread = pthread_self();
        platform::call_on_stack((char*)this, &home, task.run, task.closure);
    }

    // The host expects to be called on the stack that it gave the thread.
    void run_at_home(Task task) {
        char* away;
        platform::call_on_stack(home, &away, task.run, task.closure);
    }
};

void Context::deepen(Site site) {
    while (Address(__builtin_frame_address(0)) < Address(fiber->floor)) {
        Integer used = (char*)fiber - fiber->floor;
        if (used > stack.allowance) stop(over_budget, "the memory budget is spent");
        if (fiber->floor - fiber->bottom < 2 * Fiber::step || !can_afford(8 * Fiber::step))
            fail(site, "recursion is too deep: it has filled a stack of %ld MB", used / MB);
        fiber->floor -= Fiber::step;
    }
    stack_floor = Address(fiber->floor);
}

}  // namespace ks
