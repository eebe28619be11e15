// What all the kernels of a process share, what the threads of a call share, and errors.
#pragma once

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "../entry.h"
#include "../print.h"
#include "../threads.h"
#include "platform.h"

namespace ks {

constexpr Integer KB = 1l << 10, MB = 1l << 20, GB = 1l << 30;
constexpr Integer unlimited = __LONG_MAX__;

inline Integer least(Integer a, Integer b) { return a < b ? a : b; }
inline Integer most(Integer a, Integer b) { return a > b ? a : b; }
inline Integer atomic_add(Integer& total, Integer amount) {
    return __atomic_add_fetch(&total, amount, __ATOMIC_RELAXED);
}

inline Integer now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

struct Error {
    Status status;
    char message[2044];
};

[[noreturn]] inline void stop(Status status, const char* why) {
    Error error{status, ""};
    snprintf(error.message, sizeof error.message, "%s", why);
    throw error;
}

void fail(Site site, const char* format, ...) {
    Error error{failed, ""};
    int used = site && *site ? snprintf(error.message, sizeof error.message, "%.1024s: ", site) : 0;
    va_list values;
    va_start(values, format);
    vsnprintf(error.message + used, sizeof error.message - used, format, values);
    va_end(values);
    throw error;
}

// Takes a call's output, which may be empty, and returns nonzero to interrupt the call.
using Host = int(const char* output, long size);

inline int standard_output(const char* output, long size) {
    if (size) fwrite(output, 1, size, stdout), fflush(stdout);
    return 0;
}

struct Worker;

enum class Phase { running, closed, stopped };  // see Note [Exit] in host.h

struct Runtime {
    Host* host = standard_output;
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;  // for the idle lists, `zeros` and BLAS
    Context* idle_contexts = nullptr;
    Integer idle_bytes = 0;
    Fiber* idle_fibers = nullptr;
    Worker* idle_workers = nullptr;
    ZeroPages zeros = {};
    Integer held_bytes = 0;  // by arenas, and by results that are not yet returned
    Integer memory_limit = 0, cpu_limit = 0;
    int blas_borrowers = 0, blas_threads = 0;
    Integer calls = 0, visitors = 0;  // threads that are in a call, and those of them in the host
    int phase = int(Phase::running);
    pthread_t exiting_thread = {};
};

static Runtime own_runtime;
static Runtime* runtime = &own_runtime;  // `ks_share` may point this at another kernel's

struct Locked {
    Locked() { pthread_mutex_lock(&runtime->mutex); }
    ~Locked() { pthread_mutex_unlock(&runtime->mutex); }
};

[[gnu::constructor]] static void prepare_for_forks() {
    pthread_atfork([] { pthread_mutex_lock(&own_runtime.mutex); },
                   [] { pthread_mutex_unlock(&own_runtime.mutex); },
                   [] {
                       own_runtime.idle_workers = nullptr;  // no other thread survives
                       own_runtime.calls = own_runtime.visitors = 0;
                       pthread_mutex_unlock(&own_runtime.mutex);
                   });
}

struct Call {
    Request request;
    bool recursive;
    pthread_t thread = pthread_self();  // the only one that talks to the host
    Fiber* fiber = nullptr;             // where that thread runs, if not on its own stack
    Integer work = 0, bytes = 0;
    Integer next_poll = 0;  // in nanoseconds
    bool stopping = false;
    Integer output_size = 0;
    char output[4 * KB];

    Call(Request request, bool recursive) : request(request), recursive(recursive) {}
};

}  // namespace ks

// Makes this library use another's runtime, if one is given, and returns the one that it uses.
extern "C" void* ks_share(void* runtime, ks::Host* host) {
    if (runtime)
        ks::runtime = (ks::Runtime*)runtime;
    else
        ks::runtime->host = host;
    return ks::runtime;
}
