// For ThreadSanitizer: no part of a parallel loop starts its work until all are ready to.
//
// A part takes the runtime's lock before and after its work. Were a short one to end before the next
// began, the lock would order the two, and hide any race between them. Relaxed atomics order nothing.
// The linker's --wrap puts this in place of `Team::run`.
#include <unistd.h>

#include "threads.h"

extern "C" void __real__ZN2ks4Team3runEv(ks::Team*);

extern "C" void __wrap__ZN2ks4Team3runEv(ks::Team* team) {
    struct Start {
        ks::Team original;
        int ready;
    } start{*team, 0};
    team->closure = &start;
    team->body = [](void* closure, ks::Context& own, int part) {
        auto& [original, ready] = *(Start*)closure;
        __atomic_add_fetch(&ready, 1, __ATOMIC_RELAXED);
        for (int i = 0; i < 200 && __atomic_load_n(&ready, __ATOMIC_RELAXED) < original.parts; ++i)
            usleep(100);
        original.body(original.closure, own, part);
    };
    __real__ZN2ks4Team3runEv(team);
}
