// Kernels for crates/emulator/tests/emulator/parts.rs, which launches 24 blocks of 96 threads.
// A comment says how the optimised build runs when it is split, and the first kind of finding.
#include "harness.h"

__constant__ int weights[4] = {3, 1, 4, 1};

__device__ __forceinline__ int block_sum(int own) {
  __shared__ int part[128];
  part[T] = own;
  if (T < 32) part[96 + T] = 0;
  __syncthreads();
  for (int half = 64; half > 0; half /= 2) {
    if (T < half) part[T] += part[T + half];
    __syncthreads();
  }
  return part[0];
}

KERNEL(tree) {  // replayed
  int sum = block_sum(I + data[I] + weights[B % 4]);
  if (T == 0) fresh[B] = sum;
}
KERNEL(in_place) {  // replayed
  data[I] += I;
  __syncthreads();
  fresh[I] = data[B * 96 + 95 - T];
}
KERNEL(float_sum_keeps_its_order) {  // replayed
  float own = __sinf(I) * 1e6f;
  for (int step = 16; step > 0; step /= 2) own += __shfl_down_sync(ALL, own, step);
  if (T % 32 == 0) atomicAdd((float*)data, own);
}
KERNEL(histogram) {  // split
  __shared__ int bins[8];
  if (T < 8) bins[T] = 0;
  __syncthreads();
  atomicAdd(&bins[I * I % 8], 1);
  __syncthreads();
  if (T < 8) atomicAdd(&data[T], bins[T]);
}
KERNEL(bytes_of_one_word) {  // replayed
  if (T == 0) ((char*)fresh)[B] = B;
}
KERNEL(last_block_is_short) {  // partly replayed
  data[I] += 5;
  if (I < 2250) fresh[I] = data[I];
}
KERNEL(a_branch_on_data) {  // partly replayed
  data[I] = B % 5 == 0 ? T : 0;
  __syncthreads();
  if (data[B * 96 + 7] > 0) fresh[I] = 1;
}
KERNEL(short_branches_on_data) {  // replayed
  data[I] = __float_as_int(sinf(I * 0.37f) * logf(I + 1.f));
}
KERNEL(a_halo_that_the_edges_lack) {  // partly replayed
  fresh[I] = I + data[I] + (I > 0 ? data[I - 1] : 7);
}
KERNEL(a_local_array) {  // replayed
  int own[12];
  for (int at = 0; at < 12; at++) own[at] = at * I;
  data[I] = own[T % 12];
}
KERNEL(a_vector_with_an_unused_element) {  // replayed
  int4 read = ((int4*)data)[I];
  fresh[I] = read.x + read.y + read.w;
}
KERNEL(fields_on_several_lines) {  // replayed
  int sum = data[5 * I];
  sum += data[5 * I + 1];
  fresh[I] = sum + ((char*)data)[20 * I + 13];
}
KERNEL(a_fault_behind_a_long_block) {  // replayed
  unsigned state = T;
  for (unsigned round = 0; B == 0 && !fresh && round < 1u << 30; round++) state = state * state + 1 ^ round;
  fresh[I] = state;
}
KERNEL(prints) {  // split
  if (T == 50) printf("%d ", B);
}
KERNEL(long_loops) {  // replayed
  unsigned state = I;
  for (int round = 0; round < 3000; round++) state = state * state + 1 ^ round;
  data[I] = state;
}
KERNEL(only_the_last_block_writes_what_others_read_beside) {  // partly replayed
  fresh[I] = data[I];
  if (B == 23) data[5000 + T] = T;
}

KERNEL(every_block_races) {  // split, Race
  __shared__ int tile[96];
  tile[T] = I;
  __syncthreads();
  tile[T] += tile[95 - T];
  data[I] = T;
}
KERNEL(one_block_races_in_shared_memory) {  // partly replayed, Race
  __shared__ int tile[96];
  tile[T] = I;
  __syncthreads();
  if (B == 17) tile[95 - T] = 0;
  data[I] = tile[T];
}
KERNEL(one_block_races_by_its_addresses) {  // partly replayed, Race
  __shared__ int tile[96];
  tile[T] = I;
  __syncthreads();
  tile[T] = tile[T / (1 + (B == 17))] + 1;
  __syncthreads();
  data[I] = tile[T];
}
KERNEL(one_block_races_in_global_memory) {  // replayed, Race
  data[I] = I + 1;
  data[5000 + I] = data[B * 96 + (T + 32 * (B == 17)) % 96];
}
KERNEL(two_blocks_race) {  // whole, Race
  data[I == 2000 ? 7 : I] = I + 1;
}
KERNEL(a_late_block_overwrites_what_an_early_one_read) {  // whole, Race
  fresh[I] = data[I];
  if (I == 2000) data[7] = 1;
}
KERNEL(a_store_among_atomics) {  // whole, Race
  atomicAdd(data, 1);
  if (I == 2000) data[0] = 0;
}
KERNEL(one_block_overruns) {  // partly replayed, OutOfBounds
  fresh[I + 4096 * (I == 2000)] = I;
}
KERNEL(one_block_reads_what_is_unset) {  // whole, Uninitialized
  if (B != 17) fresh[I] = T;
  __syncthreads();
  data[I] = fresh[B * 96 + 95 - T] * 3;
}
KERNEL(tickets) {  // whole
  data[1 + atomicAdd(data, 1)] = I;
}
KERNEL(allocates) {  // whole
  if (T == 0) ((long long*)data)[B] = (long long)malloc(16);
}
