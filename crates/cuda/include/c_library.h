// The parts of the C library that device code can use. NVRTC has the functions built in, but not their headers.
#pragma once
// The integer types come from libcu++, which would otherwise clash with ours.
#include <cuda/std/cfloat>
#include <cuda/std/climits>
#include <cuda/std/cstddef>
#include <cuda/std/cstdint>

typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef long ssize_t;

#ifndef FLT_MAX
#define FLT_RADIX 2
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__
#define FLT_EPSILON __FLT_EPSILON__
#define FLT_DIG __FLT_DIG__
#define FLT_MANT_DIG __FLT_MANT_DIG__
#define FLT_MAX_EXP __FLT_MAX_EXP__
#define FLT_MIN_EXP __FLT_MIN_EXP__
#define FLT_MAX_10_EXP __FLT_MAX_10_EXP__
#define FLT_MIN_10_EXP __FLT_MIN_10_EXP__
#define DBL_MAX __DBL_MAX__
#define DBL_MIN __DBL_MIN__
#define DBL_EPSILON __DBL_EPSILON__
#define DBL_DIG __DBL_DIG__
#define DBL_MANT_DIG __DBL_MANT_DIG__
#define DBL_MAX_EXP __DBL_MAX_EXP__
#define DBL_MIN_EXP __DBL_MIN_EXP__
#define DBL_MAX_10_EXP __DBL_MAX_10_EXP__
#define DBL_MIN_10_EXP __DBL_MIN_10_EXP__
#endif
#ifndef SIZE_MAX
#define SIZE_MAX 0xffffffffffffffffUL
#endif
// libcu++'s is not a constant expression.
#undef offsetof
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))
#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define RAND_MAX 2147483647

#define PRId32 "d"
#define PRIi32 "i"
#define PRIu32 "u"
#define PRIx32 "x"
#define PRId64 "lld"
#define PRIi64 "lli"
#define PRIu64 "llu"
#define PRIx64 "llx"

#define __WD_GLOBAL(name) namespace std { using ::name; }
#define __WD_LIBCU(name) namespace std { using ::cuda::std::name; }

__WD_GLOBAL(size_t) __WD_GLOBAL(ptrdiff_t) __WD_GLOBAL(clock_t) __WD_GLOBAL(intptr_t) __WD_GLOBAL(uintptr_t)
__WD_GLOBAL(intmax_t) __WD_GLOBAL(uintmax_t) __WD_GLOBAL(int8_t) __WD_GLOBAL(int16_t) __WD_GLOBAL(int32_t)
__WD_GLOBAL(int64_t) __WD_GLOBAL(uint8_t) __WD_GLOBAL(uint16_t) __WD_GLOBAL(uint32_t) __WD_GLOBAL(uint64_t)
__WD_GLOBAL(int_fast8_t) __WD_GLOBAL(int_fast16_t) __WD_GLOBAL(int_fast32_t) __WD_GLOBAL(int_fast64_t)
__WD_GLOBAL(uint_fast8_t) __WD_GLOBAL(uint_fast16_t) __WD_GLOBAL(uint_fast32_t) __WD_GLOBAL(uint_fast64_t)
__WD_GLOBAL(int_least8_t) __WD_GLOBAL(int_least16_t) __WD_GLOBAL(int_least32_t) __WD_GLOBAL(int_least64_t)
__WD_GLOBAL(uint_least8_t) __WD_GLOBAL(uint_least16_t) __WD_GLOBAL(uint_least32_t) __WD_GLOBAL(uint_least64_t)
__WD_GLOBAL(printf) __WD_GLOBAL(malloc) __WD_GLOBAL(free) __WD_GLOBAL(memcpy) __WD_GLOBAL(memset) __WD_GLOBAL(abs)
__WD_GLOBAL(labs) __WD_GLOBAL(llabs) __WD_GLOBAL(clock)

namespace std {
typedef decltype(nullptr) nullptr_t;
}
