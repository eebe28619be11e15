// Headers written for Knossos include its prelude. The built-in runtime stands for it.
#pragma once

#include "knossos.h"
