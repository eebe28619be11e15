// All that a generated kernel needs.
#pragma once

#include "array.h"
#include "box.h"
#include "checks.h"
#include "collector.h"
#include "compact.h"
#include "context.h"
#include "deferred.h"
#include "entry.h"
#include "lanes.h"
#include "lanes_memory.h"
#include "owned.h"
#include "print.h"
#include "python.h"
#include "special.h"
#include "split.h"
#include "vector_math.h"
