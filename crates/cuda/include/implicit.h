// What nvcc gives every source without being asked. Used only for a source that does not compile without it.
#pragma once
#include "algorithms.h"
#include "maths.h"

// NVRTC refuses host functions outright; with --device-as-default-execution-space they pass as device functions.
#undef __host__
#define __host__
