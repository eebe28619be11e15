// All that the runtime does differently on different systems and processors. The Python has
// toolchain/platform.py. Kernels must include no system header, so their instructions and their
// library for vectors are chosen in lanes.h and vector_math.h.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef __x86_64__
#include <fenv.h>
#endif
#if !defined(__x86_64__) && !defined(__aarch64__)
#include <ucontext.h>
#endif

namespace ks::platform {

// Memory

// The system may reclaim these pages, whose contents are no longer needed.
inline void discard(void* start, long bytes) { madvise(start, bytes, MADV_DONTNEED); }

inline void prefer_huge_pages([[maybe_unused]] const void* start, [[maybe_unused]] long bytes) {
#ifdef MADV_HUGEPAGE
    if (bytes < 4 << 20) return;
    long skipped = -(unsigned long)start % sysconf(_SC_PAGESIZE);
    madvise((char*)start + skipped, bytes - skipped, MADV_HUGEPAGE);
#endif
}

// Threads

inline long cores() {
#ifdef CPU_COUNT
    if (cpu_set_t set; sched_getaffinity(0, sizeof set, &set) == 0) return CPU_COUNT(&set);
#endif
    return sysconf(_SC_NPROCESSORS_ONLN);
}

#if defined(_REENTRANT) || defined(_OPENMP)  // else this was built without -pthread
#define KS_THREADS

// By default, musl gives a thread a stack of 128 KB, and macOS one of 512 KB.
inline bool start_thread(pthread_t* thread, void* (*run)(void*), void* argument) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes)) return false;
    pthread_attr_setstacksize(&attributes, 8 << 20);
    const bool started = pthread_create(thread, &attributes, run, argument) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}
#endif

// One turn of a loop that waits for another thread.
inline void relax() {
#if defined(__x86_64__)
    asm volatile("pause");
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

// Stacks

// Calls `run(closure)`, which must not throw, on the stack below `top`. Meanwhile the stack that
// was left is free below `*left`. This function is opaque, so its callers save the vector registers.
#if __has_attribute(noipa)
[[gnu::noipa]]
#else
[[gnu::noinline]]
#endif
inline void call_on_stack(char* top, char** left, void (*run)(void*), void* closure) noexcept {
    top = (char*)((unsigned long)top & -16ul);
#if defined(__x86_64__)
    asm volatile("mov %%rsp, %%rbx\n lea -256(%%rsp), %%rax\n mov %%rax, (%1)\n"
                 "mov %0, %%rsp\n call *%2\n mov %%rbx, %%rsp"
                 : "+c"(top), "+S"(left), "+d"(run), "+D"(closure)
                 :
                 : "rax", "rbx", "r8", "r9", "r10", "r11", "cc", "memory");
#elif defined(__aarch64__)
    asm volatile("mov x20, sp\n sub x1, x20, 256\n str x1, [%1]\n"
                 "mov x0, %3\n mov sp, %0\n blr %2\n mov sp, x20"
                 :
                 : "r"(top), "r"(left), "r"(run), "r"(closure)
                 : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12",
                   "x13", "x14", "x15", "x16", "x17", "x20", "x30", "cc", "memory");
#else  // musl and macOS have no <ucontext.h>
    static thread_local void (*next)(void*), *argument;  // makecontext passes only ints
    next = run, argument = closure;
    ucontext_t home, away;
    *left = (char*)&home - 4 * sizeof home - 4096;
    getcontext(&away);
    away.uc_stack = {};
    away.uc_stack.ss_sp = top - 65536, away.uc_stack.ss_size = 65536;  // only its top matters
    away.uc_link = &home;
    makecontext(&away, +[] { next(argument); }, 0);
    swapcontext(&home, &away);
#endif
}

// The processor

// A kernel's results must not depend on the thread that runs it. XLA's threads flush subnormal
// numbers to zero, and so does a thread that loads a library built with -ffast-math.
// For a scope, this thread rounds to nearest, keeps subnormals and traps nothing.
class DefaultFloatMode {
#ifdef __x86_64__  // <fenv.h> would add 250 ns to each call, for the x87 unit that we do not use
    static constexpr unsigned standard = 0x1f80, exception_flags = 0x3f;
    unsigned before;

    void change_to(unsigned mode) const {
        if ((before & ~exception_flags) != standard) asm volatile("ldmxcsr %0" ::"m"(mode) : "memory");
    }

   public:
    DefaultFloatMode() {
        asm volatile("stmxcsr %0" : "=m"(before));
        change_to(standard);
    }
    ~DefaultFloatMode() { change_to(before); }
#else
    fenv_t before;

   public:
    DefaultFloatMode() { fegetenv(&before), fesetenv(FE_DFL_ENV); }
    ~DefaultFloatMode() { fesetenv(&before); }
#endif
};

// The width of the widest vectors that both the processor and the system support.
inline int vector_bytes() {
#ifdef __x86_64__
    struct { unsigned a, b, c, d; } basic, more;
    asm("cpuid" : "=a"(basic.a), "=b"(basic.b), "=c"(basic.c), "=d"(basic.d) : "a"(1), "c"(0));
    auto has = [](unsigned word, auto... bit) { return ((word >> bit & 1) && ...); };
    if (!has(basic.c, 12, 23, 27, 28)) return 16;  // FMA, POPCNT, XGETBV, AVX
    unsigned saved, high;                          // the registers that the system saves
    asm volatile("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));
    asm("cpuid" : "=a"(more.a), "=b"(more.b), "=c"(more.c), "=d"(more.d) : "a"(7), "c"(0));
    if (!has(saved, 1, 2) || !has(more.b, 3, 5, 8)) return 16;  // BMI, AVX2, BMI2
    return has(saved, 5, 6, 7) && has(more.b, 16, 17, 28, 30, 31) ? 64 : 32;  // F, DQ, CD, BW, VL
#else
    return 16;
#endif
}

}  // namespace ks::platform
