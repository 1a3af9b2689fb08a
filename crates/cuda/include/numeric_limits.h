// <limits>, taken from libcu++.
#pragma once
#include "c_library.h"
#include <cuda/std/limits>

__WD_LIBCU(numeric_limits)
