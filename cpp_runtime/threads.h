// Parallel loops. The OpenMP region is here, so only the kernels that have one link OpenMP.
#pragma once

#include "context.h"

namespace ks {

struct Error;

struct Team {
    Context& owner;
    int parts;
    void (*body)(void* closure, Context& own, int part);
    void* closure;

    int finished = 0;
    int lowest_failed = parts;  // the parts above it stop at their next poll
    Error* error = nullptr;

    bool may_use_threads() const;
    void run(int part) noexcept;
    void wait() noexcept;  // for all parts, polling the host meanwhile
    void rethrow();
};

[[maybe_unused]] static void run_parts(Team& team) {
#pragma omp parallel num_threads(team.parts < team.owner.threads ? team.parts : team.owner.threads) \
    if (team.may_use_threads())
    {
#pragma omp for schedule(static, 1) nowait
        for (int part = 0; part < team.parts; ++part) team.run(part);
#pragma omp master
        team.wait();
    }
    team.rethrow();
}

// Calls `body(own, part)` for each part. What a part allocates in `own` ends with the part.
// If parts fail, the error is the lowest one's, as it would be without threads.
template <class F>
void parallel(Context& ctx, int parts, F&& body) {
    using Closure = decltype(&body);
    auto call = [](void* closure, Context& own, int part) { (*Closure(closure))(own, part); };
    Team team{ctx, parts, call, (void*)&body};
    run_parts(team);
}

}  // namespace ks
