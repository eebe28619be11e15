// The definitions behind arena.h, blas.h, context.h, threads.h, print.h and entry.h.
// Exactly one translation unit of a program or library includes this file.
#pragma once

#include "runtime/calls.h"
#include "runtime/formats.h"
#include "runtime/transfer.h"
