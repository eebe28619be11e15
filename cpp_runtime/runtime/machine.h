// How much of the machine this process may use. Where a file of Linux's is missing, it sets no limit.
#pragma once

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "state.h"

namespace ks {

inline Integer number_in(const char* path, const char* format, Integer otherwise) {
    FILE* file = fopen(path, "re");
    if (!file) return otherwise;
    char line[256];
    while (fgets(line, sizeof line, file) && sscanf(line, format, &otherwise) != 1) continue;
    fclose(file);
    return otherwise;
}

// The tightest limit of this process's control group and its ancestors, in either version. `limit`
// gives that of one group, from a function that reads a number in one of the group's files.
template <class Limit>
Integer cgroup_limit(const char* controller, Limit limit) {
    Integer tightest = unlimited;
    FILE* groups = fopen("/proc/self/cgroup", "re");
    char line[1024], controllers[128], group[1024], path[1200];
    while (groups && fgets(line, sizeof line, groups)) {
        bool unified = sscanf(line, "0::%1000s", group) == 1;
        if (!unified && (sscanf(line, "%*d:%127[^:]:%1000s", controllers, group) != 2 ||
                         !strstr(controllers, controller)))
            continue;
        auto read = [&](const char* file, const char* format = "%ld") {
            const char* mount = unified ? "" : controllers;
            snprintf(path, sizeof path, "/sys/fs/cgroup/%s%s/%s", mount, group, file);
            return number_in(path, format, -1);
        };
        for (char* end = group + strlen(group); end; end = strrchr(group, '/')) {
            *end = 0;
            if (Integer found = limit(unified, read); found > 0) tightest = least(tightest, found);
        }
    }
    if (groups) fclose(groups);
    return tightest;
}

// Finds a positive number once. A `static` would hold a lock meanwhile, which a fork could strand.
template <class Find>
Integer remembered(Integer& known, Find find) {
    Integer value = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (!value) __atomic_store_n(&known, value = find(), __ATOMIC_RELAXED);
    return value;
}

inline Integer memory_limit() {
    return remembered(runtime->memory_limit, [] {
        auto bytes = [](bool unified, auto read) {
            return read(unified ? "memory.max" : "memory.limit_in_bytes");
        };
        Integer physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
        return least(physical, cgroup_limit("memory", bytes));
    });
}

inline Integer cpu_limit() {
    return remembered(runtime->cpu_limit, [] {
        auto quota = [](bool unified, auto read) {
            Integer time = read(unified ? "cpu.max" : "cpu.cfs_quota_us");
            Integer period = unified ? read("cpu.max", "%*s %ld") : read("cpu.cfs_period_us");
            return time > 0 && period > 0 ? (time - 1) / period + 1 : -1;
        };
        return least(platform::cores(), cgroup_limit("cpu", quota));
    });
}

}  // namespace ks
