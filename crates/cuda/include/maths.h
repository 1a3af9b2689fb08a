// <math.h> and <cmath>. The functions are NVRTC's own; this adds the constants, `std::` and the promoting overloads.
#pragma once
#include "c_library.h"

// libcu++ may define these again, to the same values.
#pragma nv_diag_suppress 47
namespace __warpdiff {
constexpr float __infinity = 1.0f / 0.0f;
constexpr float __not_a_number = -(0.0f / 0.0f);
}
#ifndef INFINITY
#define INFINITY (+::__warpdiff::__infinity)
#endif
#ifndef NAN
#define NAN (+::__warpdiff::__not_a_number)
#endif
#ifndef HUGE_VALF
#define HUGE_VALF INFINITY
#endif
#ifndef HUGE_VAL
#define HUGE_VAL ((double)INFINITY)
#endif
#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

namespace __warpdiff {
// Substitution fails unless every type is a built-in number, so `__half` and the user's overloads are left alone.
template <class... __T> struct __numbers {};
template <> struct __numbers<> { typedef double __double; };
#define __WD_NUMBER(type) template <class... __T> struct __numbers<type, __T...> : __numbers<__T...> {};
__WD_NUMBER(float) __WD_NUMBER(double) __WD_NUMBER(bool) __WD_NUMBER(char) __WD_NUMBER(signed char)
__WD_NUMBER(unsigned char) __WD_NUMBER(short) __WD_NUMBER(unsigned short) __WD_NUMBER(int) __WD_NUMBER(unsigned)
__WD_NUMBER(long) __WD_NUMBER(unsigned long) __WD_NUMBER(long long) __WD_NUMBER(unsigned long long)
}

// Integer and mixed arguments are computed in double, as in C++. An exact overload still wins over these.
#define __WD_UNARY(name) \
    template <class __A, class __D = typename __warpdiff::__numbers<__A>::__double> \
    __device__ __forceinline__ auto name(__A __a) -> decltype(name(0.0)) { return name((__D)__a); } \
    __WD_GLOBAL(name) __WD_GLOBAL(name##f)
#define __WD_BINARY(name) \
    template <class __A, class __B, class __D = typename __warpdiff::__numbers<__A, __B>::__double> \
    __device__ __forceinline__ __D name(__A __a, __B __b) { return name((__D)__a, (__D)__b); } \
    __WD_GLOBAL(name) __WD_GLOBAL(name##f)
#define __WD_WITH_FLOAT(name) __WD_GLOBAL(name) __WD_GLOBAL(name##f)

__WD_UNARY(acos) __WD_UNARY(acosh) __WD_UNARY(asin) __WD_UNARY(asinh) __WD_UNARY(atan) __WD_UNARY(atanh)
__WD_UNARY(cbrt) __WD_UNARY(ceil) __WD_UNARY(cos) __WD_UNARY(cosh) __WD_UNARY(erf) __WD_UNARY(erfc) __WD_UNARY(exp)
__WD_UNARY(exp2) __WD_UNARY(expm1) __WD_UNARY(fabs) __WD_UNARY(floor) __WD_UNARY(ilogb) __WD_UNARY(lgamma)
__WD_UNARY(llrint) __WD_UNARY(llround) __WD_UNARY(log) __WD_UNARY(log10) __WD_UNARY(log1p) __WD_UNARY(log2)
__WD_UNARY(logb) __WD_UNARY(lrint) __WD_UNARY(lround) __WD_UNARY(nearbyint) __WD_UNARY(rint) __WD_UNARY(round)
__WD_UNARY(sin) __WD_UNARY(sinh) __WD_UNARY(sqrt) __WD_UNARY(tan) __WD_UNARY(tanh) __WD_UNARY(tgamma)
__WD_UNARY(trunc)
__WD_BINARY(atan2) __WD_BINARY(copysign) __WD_BINARY(fdim) __WD_BINARY(fmax) __WD_BINARY(fmin) __WD_BINARY(fmod)
__WD_BINARY(hypot) __WD_BINARY(nextafter) __WD_BINARY(pow) __WD_BINARY(remainder)
__WD_WITH_FLOAT(fma) __WD_WITH_FLOAT(frexp) __WD_WITH_FLOAT(ldexp) __WD_WITH_FLOAT(modf) __WD_WITH_FLOAT(nan)
__WD_WITH_FLOAT(remquo) __WD_WITH_FLOAT(scalbln) __WD_WITH_FLOAT(scalbn)
__WD_GLOBAL(isfinite) __WD_GLOBAL(isinf) __WD_GLOBAL(isnan) __WD_GLOBAL(signbit)
