// Parallel loops.
#pragma once

#include "context.h"

namespace ks {

struct Error;

struct Team {
    Context& owner;
    int parts;
    void (*body)(void* closure, Context& own, int part);
    void* closure;

    int threads = 1;
    int lowest_failed = parts;  // the parts above it stop at their next poll
    Error* error = nullptr;

    void run();  // all the parts, on the owner's thread and on workers
};

// Calls `body(own, part)` for each part. What a part allocates in `own` ends with the part.
// If parts fail, the error is the lowest one's, as it would be without threads.
template <class F>
void parallel(Context& ctx, int parts, F&& body) {
    using Closure = decltype(&body);
    auto call = [](void* closure, Context& own, int part) { (*Closure(closure))(own, part); };
    Team{ctx, parts, call, (void*)&body}.run();
}

}  // namespace ks
