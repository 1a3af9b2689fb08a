// The constexpr functions of <algorithm> that nvcc lets device code call.
#pragma once
#include "c_library.h"

namespace std {
template <class __T> __device__ constexpr const __T& min(const __T& __a, const __T& __b) {
    return __b < __a ? __b : __a;
}
template <class __T> __device__ constexpr const __T& max(const __T& __a, const __T& __b) {
    return __a < __b ? __b : __a;
}
template <class __T> __device__ constexpr const __T& clamp(const __T& __v, const __T& __low, const __T& __high) {
    return __v < __low ? __low : __high < __v ? __high : __v;
}
}
