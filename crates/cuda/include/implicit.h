// What nvcc gives every source without being asked. Used only for a source that does not compile without it.
#include "algorithms.h"
#include "maths.h"
#include "traits.h"
