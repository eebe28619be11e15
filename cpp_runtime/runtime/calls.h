// The life of a call: its contexts, its threads, its output, and being interrupted.
#pragma once

#include <sched.h>
#include <time.h>

#include "fibers.h"

namespace ks {

constexpr Integer fuel_per_poll = 1 << 16;
constexpr Integer poll_nanoseconds = 40'000'000;

inline Integer now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

inline bool on_calling_thread(const Call& call) { return pthread_equal(call.thread, pthread_self()); }

// Delivers the output so far, and lets the host run its signal handlers.
inline void visit_host(Call& call) noexcept {
    auto visit = [&] {
        if (!call.stopping && runtime->host(call.output, call.output_size))
            __atomic_store_n(&call.stopping, true, __ATOMIC_RELAXED);
    };
    call.fiber ? call.fiber->run_at_home(Task::of(visit)) : visit();
    call.output_size = 0;
}

inline void visit_host_if_due(Call& call) noexcept {
    if (!on_calling_thread(call) || now() < call.next_poll) return;
    if (call.next_poll) visit_host(call);
    call.next_poll = now() + poll_nanoseconds;
}

inline void stop_if_interrupted(const Call& call) {
    if (__atomic_load_n(&call.stopping, __ATOMIC_RELAXED)) stop(interrupted, "interrupted");
}

void Context::refuel() {
    Integer work = atomic_add(call->work, fuel_given - fuel);
    fuel = fuel_given = fuel_per_poll;
    if (call->request.work_budget && work > call->request.work_budget)
        stop(over_budget, "the work budget is spent");
    visit_host_if_due(*call);
    stop_if_interrupted(*call);
    for (Context* ctx = this; ctx->team; ctx = &ctx->team->owner)
        if (__atomic_load_n(&ctx->team->lowest_failed, __ATOMIC_RELAXED) < ctx->part)
            stop(failed, "an earlier part failed");
}

// A context from the pool, for the length of a scope.
struct Lease {
    Context* ctx;
    bool succeeded = false;

    explicit Lease(Call& call) : ctx(take_idle_context()) {
        if (!ctx && !(ctx = (Context*)calloc(1, sizeof(Context))))
            fail_to_allocate(1, sizeof(Context), nullptr);
        ctx->threads = 1;
        ctx->fuel = ctx->fuel_given = fuel_per_poll;
        ctx->stack_floor = 0;
        ctx->zeros = &runtime->zeros;
        ctx->call = &call;
        ctx->team = nullptr;
        ctx->fiber = nullptr;
    }

    // Runs `work` with empty arenas, and on a fiber if the call is recursive.
    template <class F>
    void run(F work) {
        Call& call = *ctx->call;
        Integer budget = call.request.memory_budget;
        ctx->stack.allowance = ctx->heap.allowance = unlimited;
        ctx->stack.rewind(), ctx->heap.rewind();
        if (budget) {
            ctx->stack.trim(first_chunk_bytes), ctx->heap.trim(first_chunk_bytes);
            ctx->stack.allowance = ctx->heap.allowance = budget;
        }
        if (call.recursive && !ctx->fiber) {
            run_on_fiber(Task::of(work));
        } else {
            if (ctx->fiber) ctx->stack_floor = Address(ctx->fiber->floor);
            work();
        }
        succeeded = true;
    }

    ~Lease() {
        atomic_add(ctx->call->work, ctx->fuel_given - ctx->fuel);
        atomic_add(ctx->call->bytes, ctx->stack.allocated + ctx->heap.allocated);
        while (Block* block = ctx->blocks) {
            ctx->blocks = block->next;
            succeeded && block->returned ? block->disown() : block->destroy();
        }
        if (!succeeded) ctx->stack.trim(16 * MB), ctx->heap.trim(16 * MB);
        make_idle(ctx);
    }

   private:
    // An exception cannot leave a fiber, so it is caught there and thrown again here.
    void run_on_fiber(Task task) {
        Fiber* fiber = ctx->fiber = Fiber::take();
        ctx->stack_floor = Address(fiber->floor);
        Error caught;
        caught.status = ks::succeeded;
        auto guarded = [&] {
            try {
                task.run(task.closure);
            } catch (const Error& error) {
                caught = error;
            }
        };
        bool calling = on_calling_thread(*ctx->call);
        if (calling) ctx->call->fiber = fiber;
        fiber->run(Task::of(guarded));
        if (calling) ctx->call->fiber = nullptr;
        fiber->give_back();
        if (caught.status != ks::succeeded) throw caught;
    }
};

bool Team::may_use_threads() const { return !runtime->forked && !owner.team; }

void Team::run(int part) noexcept {
    try {
        if (__atomic_load_n(&lowest_failed, __ATOMIC_RELAXED) > part) {
            Lease lease(*owner.call);
            Context& own = *lease.ctx;
            own.team = this;
            own.part = part;
            if (owner.fiber && pthread_equal(owner.fiber->thread, pthread_self()))
                own.fiber = owner.fiber;
            lease.run([&] { body(closure, own, part); });
        }
    } catch (const Error& caught) {
        Locked locked;
        if (part < lowest_failed) {
            __atomic_store_n(&lowest_failed, part, __ATOMIC_RELAXED);
            if (error || (error = (Error*)malloc(sizeof(Error)))) *error = caught;
        }
    }
    __atomic_add_fetch(&finished, 1, __ATOMIC_RELEASE);
}

// At OpenMP's barrier the calling thread would be deaf to Ctrl-C.
void Team::wait() noexcept {
    for (Integer start = now(); __atomic_load_n(&finished, __ATOMIC_ACQUIRE) < parts;) {
        now() - start < 2'000'000 ? sched_yield() : usleep(50);
        visit_host_if_due(*owner.call);
    }
}

void Team::rethrow() {
    if (lowest_failed == parts) return owner.refuel();  // the parts' work counts, and may be all
    if (!error) fail_to_allocate(1, sizeof(Error), nullptr);
    Error caught = *error;
    free(error);
    throw caught;
}

int enter(Main* main, bool recursive, const char* words, void** pointers, void* results) noexcept {
    Call call(*(const Request*)words, recursive);
    Report& report = *(Report*)results = {};
    Status status = succeeded;
    try {
        Lease lease(call);
        Context& ctx = *lease.ctx;
        ctx.threads = int(call.request.threads);
        lease.run([&] {
            Reader in(ctx, (const Integer*)(words + sizeof(Request)), pointers);
            Writer out(ctx, in, (Integer*)(&report + 1));
            main(ctx, in, out);
            if (call.output_size) visit_host(call);
            stop_if_interrupted(call);
            if (!call.request.keeps_tape) return;
            if (!(report.tape = (Arena*)malloc(sizeof(Arena))))
                fail_to_allocate(1, sizeof(Arena), nullptr);
            *report.tape = ctx.heap;
            call.bytes += ctx.heap.allocated;
            ctx.heap = {};
        });
    } catch (const Error& error) {
        if (call.output_size) visit_host(call);
        status = call.stopping ? interrupted : error.status;
        if (Block* block = Block::make(strlen(error.message) + 1)) {
            block->disown();
            report.message = strcpy(block->data(), error.message);
        }
    }
    report.work = call.work;
    report.bytes = call.bytes;
    return status;
}

// Loops that print are never threaded, so only the calling thread gets here.
void print(Context& ctx, String text) {
    Call& call = *ctx.call;
    for (Integer i = 0; i < text.size; ++i) {
        // A character's bytes reach the host together.
        bool starts_character = (text.data[i] & 0xc0) != 0x80;
        if (call.output_size + (starts_character ? 4 : 1) > Integer(sizeof call.output)) {
            visit_host(call);
            stop_if_interrupted(call);
        }
        call.output[call.output_size++] = text.data[i];
    }
}

void print(Context& ctx, double x) {
    char text[32];
    int size = snprintf(text, sizeof text, "%g", x);
    if (char* comma = strchr(text, ',')) *comma = '.';  // whatever the locale
    print(ctx, String{text, size});
}

void print(Context& ctx, Integer n) {
    char text[32];
    print(ctx, String{text, snprintf(text, sizeof text, "%ld", n)});
}

}  // namespace ks
