// The runtime as it is linked into a kernel that Python loads.
#pragma once

#include "../runtime.h"

extern "C" int ks_call(const char* words, void** pointers, void* results);

// The library's one public symbol: see ksc/backends/toolchain/loading.py.
extern "C" [[gnu::visibility("default")]] void* const ks_functions[] = {
    (void*)ks_call,  (void*)ks_free,       (void*)ks_free_tape,
    (void*)ks_share, (void*)ks_close_host, (void*)ks_stop_calls,
};

// libstdc++'s own handler would bring in its demangler, which is larger than most kernels.
namespace __gnu_cxx {
void __verbose_terminate_handler() { fputs("ksc: std::terminate was called\n", stderr), abort(); }
}
