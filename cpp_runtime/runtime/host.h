// How a call talks to its host: its output, being interrupted, and the host's exit.
//
// Note [Exit]
// Python does not wait for its daemon threads, and one may be in a call. It ends such a thread if
// that enters Python again, and then unloads the libraries that the call is using. So the host
// calls `ks_close_host` while it is still whole, and `ks_stop_calls` last of all. Between the two,
// calls on other threads still run, since an exit handler may be waiting for one.
#pragma once

#include "fibers.h"

namespace ks {

constexpr Integer poll_nanoseconds = 40'000'000;

inline bool on_calling_thread(const Call& call) {
    return pthread_equal(call.thread, pthread_self());
}

// Counts this thread in for a scope.
struct Counted {
    Integer& count;

    explicit Counted(Integer& n) : count(n) { __atomic_add_fetch(&count, 1, __ATOMIC_SEQ_CST); }
    ~Counted() { __atomic_sub_fetch(&count, 1, __ATOMIC_SEQ_CST); }
};

// The wait has an end, because a user's C++ or a write to a full pipe may have none.
inline void wait_for_none(const Integer& count) {
    const Integer deadline = now() + 3'000'000'000;
    while (__atomic_load_n(&count, __ATOMIC_SEQ_CST) > 0 && now() < deadline) usleep(200);
}

inline bool has_reached(Phase phase) {
    return __atomic_load_n(&runtime->phase, __ATOMIC_SEQ_CST) >= int(phase) &&
           !pthread_equal(runtime->exiting_thread, pthread_self());
}

inline void begin_phase(Phase phase) {
    if (!runtime->phase) runtime->exiting_thread = pthread_self();
    __atomic_store_n(&runtime->phase, int(phase), __ATOMIC_SEQ_CST);
}

// Python would end this thread by unwinding it, at which a C++ frame, such as JAX's, may abort.
[[noreturn]] inline void wait_for_exit() {
    for (;;) pause();
}

// Returns whether the host wants the call to stop.
inline bool call_host(const char* output, Integer size) noexcept {
    Counted visiting(runtime->visitors);
    if (has_reached(Phase::closed)) return false;
    try {
        return runtime->host(output, size);
    } catch (...) {  // that unwinding, if `ks_close_host` gave up waiting
        wait_for_exit();
    }
}

void run_in_host(Context& ctx, void (*work)(void*), void* closure) noexcept {
    auto visit = [&] {
        Counted visiting(runtime->visitors);
        try {
            if (!has_reached(Phase::closed)) work(closure);
        } catch (...) {  // as in `call_host`
            wait_for_exit();
        }
    };
    ctx.fiber ? ctx.fiber->run_at_home(Task::of(visit)) : visit();
}

// Delivers the output so far, and lets the host run its signal handlers.
inline void visit_host(Call& call) noexcept {
    auto visit = [&] {
        if (!call.stopping && call_host(call.output, call.output_size))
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
    if (has_reached(Phase::stopped)) stop(failed, "the process is exiting");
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

// From now on, only this thread visits the host. See Note [Exit].
extern "C" void ks_close_host() {
    ks::begin_phase(ks::Phase::closed);
    ks::wait_for_none(ks::runtime->visitors);
}

// Ends the calls of all other threads, which then never return.
extern "C" void ks_stop_calls() {
    ks::begin_phase(ks::Phase::stopped);
    ks::wait_for_none(ks::runtime->calls);
}
