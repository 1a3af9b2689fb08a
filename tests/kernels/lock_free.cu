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

// From the CUDA programming guide. The first read is plain, and the swap checks it.
__device__ double add_by_swapping(double* address, double amount) {
  unsigned long long *word = (unsigned long long*)address, old = *word, assumed;
  do {
    assumed = old;
    old = atomicCAS(word, assumed, __double_as_longlong(amount + __longlong_as_double(assumed)));
  } while (assumed != old);
  return __longlong_as_double(old);
}

KERNEL(plain_read_seeds_a_swap) {  // grid=3 block=64
  if (add_by_swapping((double*)data, 1) == 191) CHECK(true);
}

KERNEL(plain_read_mostly_spares_the_swap) {  // grid=6 block=64
  int old = data[0], mine = B == 4 ? T : 0;
  while (old < mine) old = atomicCAS(data, old, mine);
  CHECK(old >= 0);
}

KERNEL(plain_read_after_the_swaps) {  // grid=2 block=64
  atomicCAS(data, 0, 1 + I);  //~ Race
  fresh[I] = data[0];  //~ Race
}

KERNEL(plain_read_guards_an_atomic) {  // grid=2 block=64
  if (data[0] < I)  //~ Race
    atomicMax(data, I);  //~ Race
}

KERNEL(swap_among_plain_stores) {  // block=64
  if (T == 0) data[0] = 5;  //~ Race
  if (T == 32) atomicCAS(data, data[0], 7);  //~ Race
}

KERNEL(hash_table) {  // grid=3 block=64
  int key = 1 + I % 50, slot = key * 7 % 16;
  for (int held; (held = atomicCAS(data + slot, 0, key)) != 0 && held != key;) slot = (slot + 1) % 64;
  CHECK(atomicAdd(data + 64 + slot, 1) < 4);
}

KERNEL(ticket_lock) {  // grid=6 block=64
  if (T == 0) {
    for (int ticket = atomicAdd(data, 1); ((volatile int*)data)[1] != ticket;) {}
    __threadfence();
  }
  __syncthreads();
  int round = ++data[100 + T];
  __syncthreads();
  if (T == 0) __threadfence(), atomicAdd(data + 1, 1);
  if (round == 6) CHECK(true);
}

KERNEL(lock_freed_before_the_block_is_done) {  // grid=2 block=64
  if (T == 0) lock(data);
  __syncthreads();
  data[100 + T] += 1;  //~ Race
  if (T == 0) __threadfence(), atomicExch(data, 0);
}

KERNEL(tree_summed_by_whoever_comes_second) {  // grid=4
  int node = 128 + I, *sums = data + 256;
  sums[node] = 1;
  for (; node > 1; node /= 2) {
    __threadfence();
    if (atomicAdd(data + node / 2, 1) == 0) return;
    __threadfence();
    sums[node / 2] = sums[node] + sums[node ^ 1];
  }
  CHECK(sums[1] == 128);
}

// As CUB did it before version 2: state and value share a word, which goes past the first cache.
KERNEL(look_back_through_the_second_cache) {  // grid=20
  if (T != 0) return;
  int before = 0;
  while (B > 0 && !(before = __ldcg(data + B - 1))) __threadfence_block();
  __stcg(data + B, before + 1);
  CHECK(before == B);
}

KERNEL(grid_barrier_for_more_blocks_than_fit) {  // grid=270 block=1024 stop=EndlessLoop
  if (T != 0) return;
  atomicAdd(data, 1);
  while (*(volatile int*)data < gridDim.x) {}
}

// From the CUDA programming guide.
KERNEL(last_block_resets_the_count) {  // grid=5 block=64
  __shared__ bool last;
  if (T == 0) {
    ((volatile int*)data)[1 + B] = B;
    __threadfence();
    last = atomicInc((unsigned*)data, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (last && T == 1) data[0] = 0;
  if (last && T < 5) CHECK(data[1 + T] == T);
}

KERNEL(count_reset_by_a_block_that_may_not_be_last) {  // grid=5 block=1
  __threadfence();
  atomicAdd(data, 1);  //~ Race
  if (B == 2) data[0] = 0;  //~ Race
}

KERNEL(count_reset_by_the_highest_block) {  // grid=5 block=1
  __threadfence();
  atomicAdd(data, 1);  //~ Race
  __threadfence();
  if (B == 4) data[0] = 0;  //~ Race
}

KERNEL(count_reset_by_two_blocks) {  // grid=5 block=1
  __threadfence();
  atomicAdd(data, 1);  //~ Race
  if (B >= 3) data[0] = 0;  //~ Race
}

KERNEL(highest_block_sums_whatever_its_ticket) {  // grid=4 block=1 forward=only
  data[100 + B] = 1;  //~ Race
  __threadfence();
  data[200 + B] = atomicAdd(data, 1);
  if (B == 3) data[1] = data[100];  //~ Race
}

KERNEL(first_block_prepares_outside_the_lock) {  // grid=3 block=1 forward=only
  if (B == 0) data[1] = 7;  //~ Race
  lock(data);
  data[2] += data[1];  //~ Race
  __threadfence();
  atomicExch(data, 0);
}

KERNEL(first_holder_prepares_inside_the_lock) {  // grid=3 block=1
  lock(data);
  if (data[2] == 0) data[1] = 7;
  data[2] += data[1];
  CHECK(data[2] % 7 == 0);
  __threadfence();
  atomicExch(data, 0);
}

KERNEL(winner_is_taken_for_thread_zero) {  // block=64 forward=only
  if (atomicAdd(data, 1) == 0) data[1] = 1 + T;  //~ Race
  if (T == 0) data[2] = ((volatile int*)data)[1];  //~ Race
}

KERNEL(fence_between_lanes) {
  __shared__ int tile[32];
  tile[T] = T;  //~ independent:Race
  __threadfence_block();
  CHECK(tile[31 - T] == 31 - T);  //~ independent:Race
}
