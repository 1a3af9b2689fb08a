// targets: 60 90
#include <cstdio>
#include "harness.h"

__constant__ int table[4] = {1, 2, 3, 4};

KERNEL(past_global) {  // stop=IllegalAddress
  fresh[4065 + T] = 1;  //~ OutOfBounds
}

KERNEL(before_global) {  // stop=IllegalAddress
  fresh[T] = data[T - 1];  //~ OutOfBounds
}

KERNEL(into_the_next_shared_variable) {  // stop=IllegalAddress
  __shared__ int first[32], second[32];
  second[T] = T;
  first[T + 1] = T;  //~ OutOfBounds
  __syncthreads();
  data[T] = first[T] + second[31 - T];
}

KERNEL(past_dynamic_shared) {  // shared=124 stop=IllegalAddress
  extern __shared__ int tile[];
  tile[T] = T;  //~ OutOfBounds
}

KERNEL(past_constant) {  // stop=IllegalAddress
  data[T] = table[T % 5];  //~ OutOfBounds
}

KERNEL(past_local) {  // stop=IllegalAddress
  int own[8];
  for (int at = 0; at < 8; at++) own[at] = data[at];
  fresh[T] = own[T + data[0]];  //~ OutOfBounds
}

KERNEL(null_pointer) {  // stop=IllegalAddress
  fresh[T] = (*(int**)data)[T];  //~ OutOfBounds
}

KERNEL(used_after_free) {  // block=1 stop=IllegalAddress
  volatile int* block = (int*)malloc(16);
  free((void*)block);
  block[0] = 1;  //~ OutOfBounds
}

KERNEL(misaligned_vector) {  // stop=Misaligned
  ((int4*)fresh)[T] = *(int4*)(data + T);  //~ Misaligned
}

KERNEL(failed_assertion) {  // stop=Assert
  assert(T < 31);
}

KERNEL(trap) {  // stop=Trap
  if (T == 3) __trap();
}

__device__ __noinline__ int descend(int* data, int depth) { return data[0] ? 0 : descend(data, depth + 1) * depth + data[1]; }

KERNEL(endless_recursion) {  // stop=StackOverflow
  fresh[T] = descend(data, 0);
}

KERNEL(barrier_in_each_branch) {  // block=64
  if (T < 32) {
    atomicAdd(data, 1);
    __syncthreads();  //~ BarrierDivergence
    atomicAdd(data + 2, 1);
  } else {
    atomicOr(data + 1, 1);
    __syncthreads();  //~ BarrierDivergence
    atomicOr(data + 3, 1);
  }
}

KERNEL(unaligned_barrier_in_each_branch) {
  if (T < 16) {
    asm volatile("barrier.sync 0; // one");  //~ lockstep:BarrierDivergence
  } else {
    asm volatile("barrier.sync 0; // other");  //~ lockstep:BarrierDivergence
  }
  CHECK(true);
}

KERNEL(exited_threads_are_not_waited_for) {  // block=128
  __shared__ int tile[40];
  if (T >= 40) return;
  tile[T] = T;
  __syncthreads();
  CHECK(tile[39 - T] == 39 - T);
}

KERNEL(different_barriers) {  // block=64 stop=Deadlock
  if (T < 32) asm volatile("bar.sync 1, 64;");  //~ BarrierDivergence
  else asm volatile("bar.sync 2, 64;");  //~ BarrierDivergence
}

KERNEL(mask_names_lanes_at_a_barrier) {  // independent:stop=Deadlock
  int value = T;
  if (T < 16) value = __shfl_xor_sync(ALL, value, 1);  //~ independent:BadMask
  __syncthreads();
  CHECK(value == (T < 16 ? T ^ 1 : T));
}

KERNEL(flag_that_nobody_sets) {  // grid=3 block=64 stop=EndlessLoop
  int tries = 0;
  while (((volatile int*)data)[0] == 0) tries++;
  fresh[I] = tries;
}

KERNEL(loop_whose_test_never_changes) {  // grid=100 stop=EndlessLoop
  for (int step = data[1], at = 0; at < 10; at += step) atomicAdd(data, 1);
}

KERNEL(barriers_for_ever) {  // block=96 stop=EndlessLoop
  while (__syncthreads_or(((volatile int*)data)[T] == 0)) {}
}

KERNEL(long_but_finite) {  // stop=OutOfFuel fuel=2000000
  unsigned state = data[0];
  for (long long at = 0; at < 1ll << 40; at++) state = state * 1664525 + 1;
  fresh[T] = state;
}

KERNEL(waits_on_the_clock) {  // block=64
  long long start = clock64();
  while (clock64() - start < 100000000) {}
  CHECK(true);
}

KERNEL(texture_never_reached) {
  if (data[0]) data[1] = tex1Dfetch<int>(data[2], T);
  CHECK(true);
}

KERNEL(texture_reached) {  // stop=Unsupported
  data[T] = tex1Dfetch<int>(data[100], T);
}
