// The threads that run the parts of parallel loops.
//
// A loop takes idle workers, or makes new ones, and gives them back when it ends. So calls that
// run at once never wait for each other, and a forked child needs only to forget the idle ones.
#pragma once

#include <sched.h>
#include <stdlib.h>

#include "state.h"

namespace ks {

// Waking a thread that sleeps takes as long as a small loop does, so a wait starts by spinning.
constexpr Integer spin_nanoseconds = 2'000'000;

// Says whether the flag came to have the value in that time.
inline bool spin_until(const bool& flag, bool value) {
    for (Integer deadline = now() + spin_nanoseconds; now() < deadline; sched_yield())
        for (int i = 0; i < 256; ++i) {
            if (__atomic_load_n(&flag, __ATOMIC_ACQUIRE) == value) return true;
            platform::relax();
        }
    return false;
}

struct alignas(64) Worker {
    // A job comes with its code, since only the kernel that throws an error is sure to catch it.
    using Job = void(Team&, int rank);

    bool busy;
    Job* job;  // null asks the thread to end
    Team* team;
    int rank;
    Worker* next;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t woken;

    // Null if no thread can be had. The parts then go to fewer threads.
    static Worker* take() {
        {
            Locked locked;
            if (Worker* idle = runtime->idle_workers) {
                runtime->idle_workers = idle->next;
                return idle;
            }
        }
#ifdef KS_THREADS
        if (auto* made = (Worker*)aligned_alloc(alignof(Worker), sizeof(Worker))) {
            *made = {};
            pthread_mutex_init(&made->mutex, nullptr), pthread_cond_init(&made->woken, nullptr);
            if (platform::start_thread(&made->thread, serve, made)) return made;
            free(made);
        }
#endif
        return nullptr;
    }

    void start(Job* job, Team* team, int rank) {
        this->job = job, this->team = team, this->rank = rank;
        pthread_mutex_lock(&mutex);
        __atomic_store_n(&busy, true, __ATOMIC_RELEASE);
        pthread_mutex_unlock(&mutex);
        pthread_cond_signal(&woken);
    }

    bool is_busy() const { return __atomic_load_n(&busy, __ATOMIC_ACQUIRE); }

    void give_back() {
        Locked locked;
        next = runtime->idle_workers;
        runtime->idle_workers = this;
    }

   private:
    static void* serve(void* worker) {
        for (Worker& self = *(Worker*)worker;;) {
            if (!spin_until(self.busy, true)) {
                pthread_mutex_lock(&self.mutex);
                while (!self.is_busy()) pthread_cond_wait(&self.woken, &self.mutex);
                pthread_mutex_unlock(&self.mutex);
            }
            if (!self.job) return nullptr;
            self.job(*self.team, self.rank);
            __atomic_store_n(&self.busy, false, __ATOMIC_RELEASE);
        }
    }
};

#ifdef KS_THREADS
// A library may be unloaded, and its threads must not outlive its code.
[[gnu::destructor]] static void end_workers() {
    Locked locked;
    while (Worker* worker = runtime->idle_workers) {
        runtime->idle_workers = worker->next;
        worker->start(nullptr, nullptr, 0);
        pthread_join(worker->thread, nullptr);
        free(worker);
    }
}
#endif

}  // namespace ks
