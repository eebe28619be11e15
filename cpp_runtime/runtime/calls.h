// The life of a call: its contexts and its threads.
#pragma once

#include "../blas.h"
#include "host.h"
#include "workers.h"

namespace ks {

constexpr Integer fuel_per_poll = 1 << 16;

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

inline void run_part(Team& team, int part) noexcept {
    if (__atomic_load_n(&team.lowest_failed, __ATOMIC_RELAXED) < part) return;
    try {
        Lease lease(*team.owner.call);
        Context& own = *lease.ctx;
        own.team = &team;
        own.part = part;
        Fiber* fiber = team.owner.fiber;
        if (fiber && pthread_equal(fiber->thread, pthread_self())) own.fiber = fiber;
        lease.run([&] { team.body(team.closure, own, part); });
    } catch (const Error& caught) {
        Locked locked;
        if (part < team.lowest_failed) {
            __atomic_store_n(&team.lowest_failed, part, __ATOMIC_RELAXED);
            if (team.error || (team.error = (Error*)malloc(sizeof(Error)))) *team.error = caught;
        }
    }
}

inline void run_share(Team& team, int rank) {
    platform::DefaultFloatMode mode;
    for (int part = rank; part < team.parts; part += team.threads) run_part(team, part);
}

void Team::run() {
    Worker* workers = nullptr;
    for (; threads < least(parts, owner.threads); ++threads) {
        Worker* worker = Worker::take();
        if (!worker) break;
        worker->next = workers, workers = worker;
    }
    int rank = threads;
    for (Worker* each = workers; each; each = each->next) each->start(run_share, this, --rank);
    run_share(*this, 0);
    // The next loop will give each the same rank, and so the data that is in its cache.
    while (Worker* worker = workers) {
        if (!spin_until(worker->busy, false))
            while (worker->is_busy()) usleep(50), visit_host_if_due(*owner.call);
        workers = worker->next;
        worker->give_back();
    }
    if (lowest_failed == parts) return owner.refuel();  // the parts' work counts, and may be all
    if (!error) fail_to_allocate(1, sizeof(Error), nullptr);
    Error caught = *error;
    free(error);
    throw caught;
}

void borrow_blas(int (*get_threads)(), void (*set_threads)(int)) {
    Locked locked;
    if (runtime->blas_borrowers++ == 0) runtime->blas_threads = get_threads();
    set_threads(1);
}

void return_blas(void (*set_threads)(int)) {
    Locked locked;
    if (--runtime->blas_borrowers == 0) set_threads(runtime->blas_threads);
}

inline Status run_call(Main* main, bool recursive, const char* words, void** pointers,
                       void* results) noexcept {
    Call call(*(const Request*)words, recursive);
    Report& report = *(Report*)results = {};
    Status status = succeeded;
    platform::DefaultFloatMode mode;
    Counted running(runtime->calls);
    try {
        stop_if_interrupted(call);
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

int enter(Main* main, bool recursive, const char* words, void** pointers, void* results) noexcept {
    Status status = run_call(main, recursive, words, pointers, results);
    if (has_reached(Phase::stopped)) wait_for_exit();
    return status;
}

}  // namespace ks
