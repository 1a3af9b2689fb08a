// targets: 35 61 70 100
// The kernels of textbooks and forums, each beside the mistake that is usually made in it.
#include "harness.h"

__device__ int fill(int at) { return at * 37 % 101; }

KERNEL(tiled_product) {  // block=64 grid=2
  __shared__ int a[8][8], b[8][8];
  int x = T % 8, y = T / 8, sum = 0, expected = 0;
  for (int tile = 0; tile < 24; tile += 8) {
    a[y][x] = fill(y * 24 + tile + x), b[y][x] = fill((tile + y) * 8 + x);
    __syncthreads();
    for (int k = 0; k < 8; k++) sum += a[y][k] * b[k][x];
    __syncthreads();
  }
  for (int k = 0; k < 24; k++) expected += fill(y * 24 + k) * fill(k * 8 + x);
  CHECK(sum == expected);
}

KERNEL(tiled_product_without_the_second_barrier) {  // block=256
  __shared__ int b[16][16];
  int x = T % 16, y = T / 16, sum = 0;
  for (int tile = 0; tile < 32 + data[0]; tile += 16) {
    b[y][x] = 0;  //~ Race
    __syncthreads();
    for (int k = 0; k < 16; k++) sum += b[k][x];  //~ Race
  }
  fresh[T] = sum;
}

KERNEL(tile_edge_never_loaded) {  // block=64
  __shared__ float tile[64];
  if (T < 50) tile[T] = T;
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < 64; k++) sum += tile[k] * (k < 50);
  ((float*)fresh)[T] = sum;  //~ Uninitialized
}

KERNEL(work_efficient_scan) {  // block=64 shared=512
  extern __shared__ int sums[];
  sums[2 * T] = sums[2 * T + 1] = 1;
  int gap = 1;
  for (int active = 64; active > 0; active /= 2, gap *= 2) {
    __syncthreads();
    if (T < active) sums[gap * (2 * T + 2) - 1] += sums[gap * (2 * T + 1) - 1];
  }
  if (T == 0) sums[127] = 0;
  for (int active = 1; active < 128; active *= 2) {
    gap /= 2;
    __syncthreads();
    if (T >= active) continue;
    int &left = sums[gap * (2 * T + 1) - 1], &right = sums[gap * (2 * T + 2) - 1], kept = left;
    left = right, right += kept;
  }
  __syncthreads();
  CHECK(sums[T] == T && sums[T + 64] == T + 64);
}

KERNEL(scan_in_place) {  // block=128
  __shared__ int sums[128];
  sums[T] = 1;
  for (int gap = 1; gap < 128; gap *= 2) {
    __syncthreads();
    if (T >= gap) sums[T] += sums[T - gap];  //~ Race
  }
  fresh[T] = sums[T];
}

KERNEL(bitonic_sort) {  // block=128
  __shared__ short keys[128];
  keys[T] = T * 37 % 128;
  for (int run = 2; run <= 128; run *= 2)
    for (int gap = run / 2; gap > 0; gap /= 2) {
      __syncthreads();
      int other = T ^ gap;
      if (other > T && (keys[T] > keys[other]) == !(T & run)) {
        short kept = keys[T];
        keys[T] = keys[other], keys[other] = kept;
      }
    }
  __syncthreads();
  CHECK(keys[T] == T);
}

KERNEL(histogram) {  // block=96 grid=3
  __shared__ int bins[8];
  if (T < 8) bins[T] = 0;
  __syncthreads();
  atomicAdd(bins + I % 8, 1);
  __syncthreads();
  if (T < 8) CHECK(atomicAdd(data + T, bins[T]) % 12 == 0);
}

KERNEL(histogram_cleared_too_late) {  // block=96
  __shared__ int bins[8];
  if (T < 8) bins[T] = 0;  //~ Race
  atomicAdd(bins + T % 8, 1);  //~ Race
}

KERNEL(histogram_never_cleared) {  // block=96
  __shared__ int bins[8];
  atomicAdd(bins + T % 8, 1);
  __syncthreads();
  if (T < 8) atomicAdd(data + T, bins[T]);  //~ Uninitialized
}

KERNEL(sum_without_atomics) {  // grid=2 block=1
  data[0] += data[1];  //~ Race
}

KERNEL(stencil_in_place) {  // grid=2 block=64
  int mean = (data[I] + data[I + 2]) / 2;  //~ Race
  __syncthreads();
  data[I + 1] = mean;  //~ Race
}

KERNEL(same_value_then_another) {  // block=64
  if (T % 32 == 0) data[0] = 1;  //~ Race
  __syncwarp();
  if (T == 32) *(volatile int*)data = 2;  //~ Race
}

template <class Combine>
__device__ float over_block(float value, float neutral, Combine combine) {
  __shared__ float parts[32];
  for (int gap = 16; gap > 0; gap /= 2) value = combine(value, __shfl_xor_sync(ALL, value, gap));
  if (T % 32 == 0) parts[T / 32] = value;
  __syncthreads();
  value = T % 32 < blockDim.x / 32 ? parts[T % 32] : neutral;
  for (int gap = 16; gap > 0; gap /= 2) value = combine(value, __shfl_xor_sync(ALL, value, gap));
  return value;
}

KERNEL(softmax) {  // block=96 grid=2
  auto plus = [](float a, float b) { return a + b; };
  float x = fill(I) * 0.3f, weight = expf(x - over_block(x, -1e30f, [](float a, float b) { return fmaxf(a, b); }));
  float share = weight / over_block(weight, 0, plus);
  __syncthreads();
  CHECK(fabsf(over_block(share, 0, plus) - 1) < 1e-5f);
}

KERNEL(block_sum_of_warps_that_do_not_exist) {  // block=96
  __shared__ int parts[32];
  if (T % 32 == 0) parts[T / 32] = 1;
  __syncthreads();
  if (T >= 32) return;
  int sum = parts[T];
  for (int gap = 16; gap > 0; gap /= 2) sum += __shfl_down_sync(ALL, sum, gap);
  if (T == 0) fresh[0] = sum;  //~ Uninitialized
}

KERNEL(last_warp_with_syncwarp) {  // block=64
  __shared__ int part[64];
  part[T] = T;
  __syncthreads();
  if (T >= 32) return;
  int sum = part[T];
  for (int gap = 32; gap > 0; gap /= 2) {
    sum += part[T + gap];
    __syncwarp();
    part[T] = sum;
    __syncwarp();
  }
  if (T == 0) CHECK(sum == 2016);
}

KERNEL(last_warp_with_one_syncwarp) {
  __shared__ int part[64];
  part[T] = part[T + 32] = T;
  for (int gap = 16; gap > 0; gap /= 2) {
    __syncwarp();
    part[T] += part[T + gap];  //~ Race
  }
  fresh[T] = part[T];
}

KERNEL(aggregated_increment) {  // block=80 grid=2
  if (fill(I) % 3 == 0) return;
  unsigned active = __activemask();
  int leader = __ffs(active) - 1, start;
  if (T % 32 == leader) start = atomicAdd(data, __popc(active));
  int place = __shfl_sync(active, start, leader) + __popc(active & ((1u << T % 32) - 1));
  CHECK(++data[1 + place] == 1);
}

KERNEL(shuffles_in_a_loop_of_unequal_length) {
  int sum = 0;
  for (int at = T; at < 40; at += 32) sum += __shfl_xor_sync(ALL, at, 16);
  fresh[T] = sum;  //~ BadMask
}

KERNEL(shuffles_under_a_ballot) {
  for (int at = T; at < 64; at += 32) {
    unsigned mask = __ballot_sync(ALL, at < 40);
    if (at < 40) CHECK(__shfl_xor_sync(mask, at, 4) == (at ^ 4));
  }
}

KERNEL(barrier_in_a_loop_of_unequal_length) {  // block=64
  for (int at = T; at < 96 + data[0]; at += 64) {
    fresh[at] = at;
    __syncthreads();  //~ BarrierDivergence
  }
  atomicAdd(data + 1, 1);
  __syncthreads();  //~ BarrierDivergence
  atomicAdd(data + 2, 1);
}

KERNEL(stride_that_stays_at_zero) {  // block=64 stop=EndlessLoop
  __shared__ int part[128];
  part[T] = part[T + 64] = 1;
  for (int gap = blockDim.x; gap >= data[0]; gap /= 2) {
    __syncthreads();
    if (T < gap) part[T] += part[T + gap];
  }
  fresh[T] = part[T];
}

KERNEL(step_lost_in_rounding) {  // stop=EndlessLoop
  int rounds = 0;
  for (float x = 16777000 + data[0]; x < 2e7f; x += 1) fresh[T] = rounds++;
}

struct Particle {
  bool alive;
  double place[2];
  short kind;
};

KERNEL(structures_with_padding_are_sorted) {
  __shared__ Particle particles[32];
  Particle own;
  own.alive = T & 1, own.place[0] = T, own.place[1] = -T, own.kind = 3;
  particles[T] = own;
  __syncthreads();
  if (particles[T ^ 1].alive) own = particles[T ^ 1];
  ((Particle*)fresh)[T] = own;
  CHECK(own.alive && own.place[0] == (T | 1));
}
