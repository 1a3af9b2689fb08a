// Makes the compiler spell out a kernel's parameters in a mangled name, which src/nvrtc/signature.rs reads.
#pragma once
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;

namespace __warpdiff {
enum { __scalar, __pointer, __aggregate };
enum { __unknown, __boolean, __signed_integer, __unsigned_integer, __ieee_float, __brain_float };

template <int __Kind, int __Family, int __Width> struct __made_of {
    // Static members would show in the PTX.
    enum { __kind = __Kind, __family = __Family, __width = __Width };
};
template <class __T, bool = __is_enum(__T)> struct __info : __made_of<__aggregate, __unknown, 0> {};
template <class __T> struct __info<__T, true> : __info<__underlying_type(__T)> {};
template <int __Kind, class __T> struct __holding : __made_of<__Kind, __info<__T>::__family, __info<__T>::__width> {};

// What a pointer points at, without qualifiers and array bounds. A pointer to pointers has no element type.
template <class __T> struct __target : __holding<__pointer, __T> {};
template <class __T> struct __target<__T*> : __made_of<__pointer, __unknown, 0> {};
template <class __T, size_t __N> struct __target<__T[__N]> : __target<__T> {};
template <class __T> __device__ __target<__T> __target_of(const volatile __T*);
__device__ __target<void> __target_of(...);
template <class __T> struct __info<__T*, false> : decltype(__target_of((__T*)0)) {};
template <class __T> struct __info<__T* __restrict__, false> : __info<__T*> {};

#define __WD_SCALAR(type, family, width) template <> struct __info<type> : __made_of<__scalar, family, width> {};
#define __WD_VECTOR(type, element) template <> struct __info<type> : __holding<__aggregate, element> {};
#define __WD_FAMILY(stem, type, family) \
    __WD_SCALAR(type, family, sizeof(type)) \
    __WD_VECTOR(stem##1, type) __WD_VECTOR(stem##2, type) __WD_VECTOR(stem##3, type) __WD_VECTOR(stem##4, type)
#define __WD_WIDE(stem, type) __WD_VECTOR(stem##4_16a, type) __WD_VECTOR(stem##4_32a, type)

__WD_SCALAR(bool, __boolean, 1)
__WD_SCALAR(char, __signed_integer, 1)
__WD_SCALAR(__half, __ieee_float, 2)
__WD_SCALAR(__nv_bfloat16, __brain_float, 2)
__WD_FAMILY(char, signed char, __signed_integer)
__WD_FAMILY(short, short, __signed_integer)
__WD_FAMILY(int, int, __signed_integer)
__WD_FAMILY(long, long, __signed_integer)
__WD_FAMILY(longlong, long long, __signed_integer)
__WD_FAMILY(uchar, unsigned char, __unsigned_integer)
__WD_FAMILY(ushort, unsigned short, __unsigned_integer)
__WD_FAMILY(uint, unsigned int, __unsigned_integer)
__WD_FAMILY(ulong, unsigned long, __unsigned_integer)
__WD_FAMILY(ulonglong, unsigned long long, __unsigned_integer)
__WD_FAMILY(float, float, __ieee_float)
__WD_FAMILY(double, double, __ieee_float)
__WD_VECTOR(__half2, __half)
__WD_VECTOR(__nv_bfloat162, __nv_bfloat16)
__WD_VECTOR(dim3, unsigned int)
#if __CUDACC_VER_MAJOR__ >= 13
__WD_WIDE(long, long) __WD_WIDE(ulong, unsigned long) __WD_WIDE(double, double)
__WD_WIDE(longlong, long long) __WD_WIDE(ulonglong, unsigned long long)
#endif

// A reference is passed as a pointer.
template <class __T> struct __passed { typedef __T __type; };
template <class __T> struct __passed<__T&> { typedef __T* __type; };

// Five numbers per parameter: its size, alignment and kind, and its element's family and width.
template <class __Done, class... __T> struct __describe { typedef __Done __type; };
template <unsigned long long...> struct __list {};
template <unsigned long long... __N, class __T, class... __Rest>
struct __describe<__list<__N...>, __T, __Rest...>
    : __describe<
          __list<__N..., sizeof(__T), alignof(__T), __info<__T>::__kind, __info<__T>::__family, __info<__T>::__width>,
          __Rest...> {};
template <class... __T>
__device__ typename __describe<__list<>, typename __passed<__T>::__type...>::__type __layout(void (*)(__T...));

template <class...> struct __table {};
template <class... __T> __device__ __table<__T...> __types(void (*)(__T...));

// Only declared, it leaves no trace in the PTX. That fails for a parameter type that is private to the source.
#ifdef __WD_DEFINE_PROBE
template <class> __global__ void __mangle() {}
#else
template <class> __global__ void __mangle();
#endif
}
