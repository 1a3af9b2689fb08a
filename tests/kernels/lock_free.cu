// targets: 60 75
#include "harness.h"

__device__ void lock(int* mutex) {
  while (atomicCAS(mutex, 0, 1) != 0) {}
  __threadfence();
}

KERNEL(lock_between_blocks) {  // grid=40 block=64
  if (T % 32 != 0) return;
  lock(data);
  int mine = ++data[1];
  __threadfence();
  atomicExch(data, 0);
  if (atomicAdd(data + 2, mine) + mine == 80 * 81 / 2) CHECK(true);
}

KERNEL(lock_released_without_fence) {  // grid=4
  if (T != 0) return;
  lock(data);
  data[1] += 1;  //~ Race
  atomicExch(data, 0);
}

KERNEL(lock_between_lanes) {  // grid=3 block=64 lockstep:stop=EndlessLoop
  lock(data);
  int mine = ++data[1];
  __threadfence();
  atomicExch(data, 0);
  if (mine == 192) CHECK(true);
}

KERNEL(last_block_sums) {  // grid=300 block=64
  __shared__ bool last;
  data[100 + I] = 1;
  __syncthreads();
  if (T == 0) {
    __threadfence();
    last = atomicInc((unsigned*)data, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (!last) return;
  int sum = 0;
  for (int b = 0; b < gridDim.x; b++) sum += data[100 + b * 64 + T];
  CHECK(sum == 300);
}

KERNEL(last_block_with_every_thread_fencing) {  // grid=20 block=64
  __shared__ bool last;
  data[100 + I] = 1;
  __threadfence();
  __syncthreads();
  if (T == 0) last = atomicAdd(data, 1) == gridDim.x - 1;
  __syncthreads();
  if (last) CHECK(data[100 + 63 - T] + data[100 + 19 * 64 + 63 - T] == 2);
}

KERNEL(last_block_with_a_block_fence) {  // grid=4
  if (T != 0) return;
  data[100 + B] = 1;  //~ Race
  __threadfence_block();
  if (atomicAdd(data, 1) == gridDim.x - 1) data[1] = data[100 + (B ^ 1)];  //~ Race
}

KERNEL(written_after_the_fence) {  // grid=2 block=1
  volatile int* flag = data;
  if (B == 0) {
    __threadfence();
    data[1] = 5;  //~ Race
    *flag = 1;
  } else {
    while (!*flag) {}
    __threadfence();
    data[2] = data[1];  //~ Race
  }
}

KERNEL(decoupled_look_back) {  // grid=600
  volatile int* state = data;
  int *own = data + 1000, *inclusive = data + 2000;
  if (T != 0) return;
  own[B] = B;
  __threadfence();
  state[B] = 1;
  int before = 0;
  for (int b = B - 1; b >= 0; b--) {
    int seen;
    while ((seen = state[b]) == 0) {}
    __threadfence();
    before += seen == 2 ? inclusive[b] : own[b];
    if (seen == 2) break;
  }
  inclusive[B] = before + B;
  __threadfence();
  state[B] = 2;
  CHECK(before == B * (B - 1) / 2);
}

KERNEL(hand_made_grid_barrier) {  // grid=24 block=64
  for (int round = 1; round <= 3; round++) {
    data[round * 2000 + I] = round + I;
    __syncthreads();
    if (T == 0) {
      __threadfence();
      atomicAdd(data, 1);
      while (atomicAdd(data, 0) < round * gridDim.x) {}
      __threadfence();
    }
    __syncthreads();
    CHECK(data[round * 2000 + (I + 700) % 1536] == round + (I + 700) % 1536);
  }
}

KERNEL(warp_waits_for_warp) {  // block=96
  __shared__ volatile int turn;
  __shared__ int total;
  if (T == 0) turn = 2, total = 0;
  __syncthreads();
  if (T % 32 != 0) return;
  while (turn != T / 32) {}
  __threadfence_block();
  total = total * 10 + T / 32 + 1;
  if (T == 0) CHECK(total == 321);
  __threadfence_block();
  turn = T / 32 - 1;
}

KERNEL(maximum_by_compare_and_swap) {  // grid=5 block=96
  int seen = atomicAdd(data, 0), assumed;
  do {
    assumed = seen;
    seen = atomicCAS(data, assumed, max(assumed, I * 7 % 480));
  } while (seen != assumed);
  __threadfence();
  if (atomicAdd(data + 1, 1) == 479) CHECK(atomicAdd(data, 0) == 479);
}
