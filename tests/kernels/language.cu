// targets: 52 75 120
#include <cstdio>
#include <cuda_fp16.h>
#include "harness.h"

struct Shape {
  __device__ virtual int area(int side) const = 0;
};
struct Square : Shape {
  __device__ int area(int side) const override { return side * side; }
};
struct Strip : Shape {
  int width = 3;
  __device__ int area(int side) const override { return side * width; }
};

KERNEL(virtual_calls_diverge) {
  Square square;
  Strip strip;
  const Shape* volatile shape = T % 3 ? (Shape*)&square : &strip;
  CHECK(shape->area(T) == (T % 3 ? T * T : 3 * T));
}

__device__ int twice(int x) { return 2 * x; }
__device__ int negated(int x) { return -x; }
__device__ int (*functions[2])(int) = {twice, negated};
__device__ int primes[5] = {2, 3, 5, 7};
__device__ int* third = &primes[2];
__constant__ double halves[2] = {0.5, 1.5};

KERNEL(initialised_globals) {
  CHECK(functions[T % 2](T) == (T % 2 ? -T : 2 * T));
  CHECK(*third == 5 && primes[4] == 0 && halves[T % 2] == 0.5 + T % 2);
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

KERNEL(recursion_of_unequal_depth) {  // block=40
  int a = 0, b = 1;
  for (int step = 0; step < T % 11; step++) b += a, a = b - a;
  CHECK(fibonacci(T % 11) == a);
}

struct Mixed {
  char small;
  double wide;
  short list[5];
};

__device__ __noinline__ Mixed altered(Mixed given, int at, bool negate, signed char tiny) {
  given.list[at] = negate ? -given.list[at] : tiny;
  given.wide *= given.small;
  return given;
}

KERNEL(structures_by_value) {
  Mixed result = altered(Mixed{3, 1.5, {1, 2, 3, 4, 5}}, T % 5, T & 1, -7);
  CHECK(result.wide == 4.5 && result.list[T % 5] == (T & 1 ? -(T % 5 + 1) : -7) && result.list[(T + 1) % 5] == (T + 1) % 5 + 1);
}

__device__ __noinline__ int through(const int* pointer) { return *pointer + 10 * __isGlobal(pointer) + 100 * __isShared(pointer); }

KERNEL(generic_pointers) {
  __shared__ int shared[32];
  int local = 1;
  shared[T] = 2;
  data[T] = 3;
  CHECK(through(T % 3 == 0 ? &local : T % 3 == 1 ? shared + T : data + T) == (T % 3 == 0 ? 1 : T % 3 == 1 ? 102 : 13));
}

KERNEL(narrow_and_wide_accesses) {
  volatile signed char bytes[8];
  for (int at = 0; at < 8; at++) bytes[at] = -at;
  ((short*)data)[T] = bytes[T % 8];
  ((double2*)(data + 1024))[T] = make_double2(T, -0.5 * T);
  __syncthreads();
  double2 pair = ((double2*)(data + 1024))[31 - T];
  CHECK(((short*)data)[T ^ 1] == -((T ^ 1) % 8) && pair.x == 31 - T && pair.y == -0.5 * (31 - T));
}

KERNEL(heap_lists) {  // grid=2
  struct Node { int value; Node* next; };
  Node* head = nullptr;
  for (int at = 0; at <= T % 4; at++) head = new Node{at, head};
  int sum = 0;
  while (Node* node = head) sum += node->value, head = node->next, delete node;
  CHECK(sum == T % 4 * (T % 4 + 1) / 2 && malloc(1 << 30) == nullptr);
}

KERNEL(reconverges_after_branches_and_loops) {
  int work = 0;
  for (int at = 0; at < T % 5; at++) {
    if (at == 1 && T > 20) continue;
    if (T == 9) return;
    work += atomicAdd(data + T, 1);
  }
  switch (T % 4) {
    case 0: atomicOr(data + 32, work); break;
    case 1: atomicXor(data + 33, work); break;
    case 2: atomicMax(data + 34, work); break;
  }
  __syncwarp();
  CHECK(__activemask() == ~(1u << 9));
}

KERNEL(shuffles_and_votes) {  // block=64
  int lane = T % 32;
  CHECK(__shfl_sync(ALL, T, 3, 8) == (T & ~7) + 3);
  CHECK(__shfl_up_sync(ALL, T, 2, 16) == (lane % 16 < 2 ? T : T - 2));
  CHECK(__shfl_down_sync(ALL, 1.5 * T, 5) == 1.5 * (lane < 27 ? T + 5 : T));
  CHECK(__ballot_sync(ALL, lane % 4 == 0) == 0x11111111 && __any_sync(ALL, lane == 7) && !__all_sync(ALL, lane != 7));
  CHECK(__syncthreads_count(T % 3 == 0) == 22);
  CHECK(__syncthreads_and(T < 64) + 2 * __syncthreads_or(T > 64) == 1);
#if __CUDA_ARCH__ >= 700
  int same;
  CHECK(__match_any_sync(ALL, lane / 8) == 0xffu << (lane & 24));
  CHECK(__match_all_sync(ALL, T / 32, &same) == ALL && same);
  int met = lane < 16 ? __shfl_xor_sync(ALL, T + 100, 16) : -__shfl_xor_sync(ALL, T + 200, 16);
  CHECK(met == (lane < 16 ? (T ^ 16) + 200 : -(T ^ 16) - 100));
#else
  CHECK(__shfl_xor(T, 1) == (T ^ 1) && __ballot(lane < 3) == 7);
#endif
#if __CUDA_ARCH__ >= 800
  CHECK(__reduce_add_sync(ALL, lane) == 496 && __reduce_min_sync(ALL, 5 - lane) == -26);
#endif
}

KERNEL(atomics) {  // block=64
  __shared__ unsigned long long wide;
  if (T == 0) wide = 0;
  __syncthreads();
  atomicAdd(&wide, 1ull << 31);
  atomicAdd((float*)data, 0.5f);
  atomicMin(data + 1, -T);
  atomicInc((unsigned*)data + 2, 9);
  atomicDec((unsigned*)data + 3, 9);
  __syncthreads();
  CHECK(wide == 1ull << 37 && *(float*)data == 32 && data[1] == -63 && data[2] == 4 && data[3] == 6);
}

KERNEL(library_maths) {
  float x = 0.37f * T + data[0];
  double y = 1e5 * T + data[0];
  CHECK(fabsf(sinf(x) * sinf(x) + cosf(x) * cosf(x) - 1) < 1e-6f && fabsf(logf(expf(x)) - x) < 1e-5f);
  CHECK(fabs(sin(y * 1e9) * sin(y * 1e9) + cos(y * 1e9) * cos(y * 1e9) - 1) < 1e-14 && fabs(pow(cbrt(y), 3.0) - y) <= 1e-14 * y);
  CHECK(__half2float(__float2half(x)) - x < 0.01f && __umul64hi(1ull << 63, 2 * T + data[0]) == T);
}

KERNEL(inline_ptx_with_scopes) {
  unsigned low = ~0u - 5, high = 1, steps;
  asm("add.cc.u32 %0, %0, %2; addc.u32 %1, %1, 0;" : "+r"(low), "+r"(high) : "r"(T));
  CHECK(high == 1 + (T > 5));
  for (int round = 0; round < 2; round++) {
    asm volatile("{ .reg .pred p; .reg .v2 .u32 v; mov.u32 v.x, 0; again: add.u32 v.x, v.x, (1 << 1); { .reg .pred p; setp.eq.u32 p, 0, 0; }"
                 "setp.le.u32 p, v.x, %1; @p bra again; mov.u32 %0, v.x; }" : "=r"(steps) : "r"(T));
    CHECK(steps == (T & ~1) + 2);
  }
}

#if __CUDA_ARCH__ >= 520
KERNEL(stack_allocation) {
  int* own;
  asm volatile("alloca.u64 %0, %1, 8; cvta.local.u64 %0, %0;" : "=l"(own) : "l"((T + 1) * sizeof(int)));
  for (int at = 0; at <= T; at++) own[at] = at;
  CHECK(fibonacci(5) == 5 && through(own + T) == T);
}
#endif

KERNEL(prints) {  // block=1 prints=-7|+0042|ff|3.14|1.5e+00|ab___|x|-5000000000|__9|100%|0.0001
  printf("%d|%+05d|%x|%.2f|%.1e|%-5.2s|%c|%lld|%*u|100%%|%g", -7, 42, 255, 3.14159, 1.5f, "abc", 'x', -5000000000ll, 3, 9u, 1e-4);
  CHECK(true);
}
