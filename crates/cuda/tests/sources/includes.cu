#include <algorithm>
#include <array>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <cuda_runtime.h>
#include <device_launch_parameters.h>
#include <functional>
#include <inttypes.h>
#include <iostream>
#include <limits>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>
using namespace std;

struct Pair { int first, second; };
static_assert(std::is_same_v<std::make_unsigned_t<int32_t>, std::uint32_t> && sizeof(uintptr_t) == 8, "");
static_assert(std::numeric_limits<int>::max() == INT_MAX && FLT_MAX > 3e38f && offsetof(Pair, second) == 4, "");
static_assert(std::is_same_v<decltype(std::sqrt(2.0f)), float> && std::is_same_v<decltype(sqrt(2)), double>, "");
static_assert(std::is_same_v<decltype(std::pow(2.0f, 2.0f)), float> && std::is_same_v<decltype(pow(2.0f, 2.0)), double>, "");

__global__ void everything(float* out, int n) {
    assert(n > 0);
    printf("%" PRIu64 "\n", UINT64_C(1) << n);
    std::array<int, 2> both{{min(n, 1), std::max(n, 2)}};
    std::swap(both[0], both[1]);
    out[0] = std::abs(std::exp(out[0])) + std::get<0>(std::make_tuple(both[0])) + M_PI;
    out[1] = std::isnan(out[1]) ? -INFINITY : std::complex<float>(out[2], 1).real();
    out[2] = NAN;
}
