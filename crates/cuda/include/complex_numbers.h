// <complex>, taken from libcu++. Its functions are found through their arguments.
#pragma once
#include "maths.h"
#include <cuda/std/complex>

__WD_LIBCU(complex) __WD_LIBCU(real) __WD_LIBCU(imag) __WD_LIBCU(conj) __WD_LIBCU(arg) __WD_LIBCU(polar)
