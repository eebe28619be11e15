// A kernel's results must not depend on the thread that runs it. XLA's threads flush subnormal
// numbers to zero, and so does a thread that loads a library built with -ffast-math.
#pragma once

#ifndef __x86_64__
#include <fenv.h>
#endif

namespace ks {

// For a scope, this thread rounds to nearest, keeps subnormals and traps nothing.
class DefaultFloatMode {
#ifdef __x86_64__  // <fenv.h> would add 250 ns to each call, for the x87 unit that we do not use
    static constexpr unsigned standard = 0x1f80, exception_flags = 0x3f;
    const unsigned before = __builtin_ia32_stmxcsr();

    bool differs() const { return (before & ~exception_flags) != standard; }

   public:
    DefaultFloatMode() { differs() ? __builtin_ia32_ldmxcsr(standard) : void(); }
    ~DefaultFloatMode() { differs() ? __builtin_ia32_ldmxcsr(before) : void(); }
#else
    fenv_t before;

   public:
    DefaultFloatMode() { fegetenv(&before), fesetenv(FE_DFL_ENV); }
    ~DefaultFloatMode() { fesetenv(&before); }
#endif
};

}  // namespace ks
