// The definitions behind arena.h, context.h, threads.h, print.h and entry.h.
// Exactly one translation unit of a program or library includes this file.
#pragma once

#include "runtime/calls.h"
#include "runtime/fibers.h"
#include "runtime/memory.h"
#include "runtime/state.h"
#include "runtime/transfer.h"
