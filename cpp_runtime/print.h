// `print` of a scalar. The text goes to the host's standard output.
#pragma once

#include "context.h"

namespace ks {

void print(Context&, String);
void print(Context&, double);
void print(Context&, Integer);
inline void print(Context& ctx, float x) { print(ctx, double(x)); }
inline void print(Context& ctx, Bool x) { print(ctx, Integer(x)); }

}  // namespace ks
