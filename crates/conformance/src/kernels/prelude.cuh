// Helpers that give every operation of a random kernel one defined result.
typedef unsigned u32;
typedef unsigned long long u64;
typedef int i32;
typedef long long i64;
typedef float f32;
typedef double f64;

#define HELPER static __device__ __forceinline__

// Signed arithmetic wraps by way of the unsigned type.
#define INTEGER_HELPERS(T, U)                                                                        \
    HELPER T add(T a, T b) { return (U)a + (U)b; }                                                   \
    HELPER T sub(T a, T b) { return (U)a - (U)b; }                                                   \
    HELPER T mul(T a, T b) { return (U)a * (U)b; }                                                   \
    HELPER T neg(T a) { return 0 - (U)a; }                                                           \
    HELPER T magnitude(T a) { return a > 0 ? a : neg(a); }                                           \
    HELPER T quotient(T a, T b) { return b == 0 || b == (T)-1 ? a : a / b; }                         \
    HELPER T modulo(T a, T b) { return b == 0 || b == (T)-1 ? a : a % b; }                           \
    HELPER T shl(T a, u32 by) { return (U)a << (by % (8 * sizeof a)); }                              \
    HELPER T shr(T a, u32 by) { return a >> (by % (8 * sizeof a)); }                                 \
    HELPER T rotate(T a, u32 by) { return shl((U)a, by) | shr((U)a, 0 - by); }                       \
    HELPER u64 bits(T a) { return (U)a; }
INTEGER_HELPERS(u32, u32)
INTEGER_HELPERS(u64, u64)
INTEGER_HELPERS(i32, u32)
INTEGER_HELPERS(i64, u64)

// A NaN's payload is the compiler's to choose, and so is the sign of a zero out of fmin or fmax.
HELPER u64 bits(f32 a) { return a != a ? 1 : __float_as_uint(a); }
HELPER u64 bits(f64 a) { return a != a ? 1 : __double_as_longlong(a); }
template <class T> HELPER T least(T a, T b) { return fmin(a, b) + (T)0; }
template <class T> HELPER T greatest(T a, T b) { return fmax(a, b) + (T)0; }
// Keeps a value from sticking at infinity or NaN, and in range of every integer type but for its sign.
template <class T> HELPER T tame(T a) { return fabs(a) < (T)1e9 ? a : (T)1.5; }

// These choose the overload by their first argument.
template <class T> HELPER T power(T a, f32 b) { return pow(a, (T)b); }
template <class T> HELPER T angle(T a, f32 b) { return atan2(a, (T)b); }
template <class T> HELPER T remainder_of(T a, f32 b) { return fmod(a, (T)b); }
