// targets: 90
#include "harness.h"

#define START(operation, to, from, bytes) \
  asm volatile("fence.proxy.async; " operation " [%0], [%1], %2;" ::"l"(to), "r"(shared(from)), "r"(bytes) : "memory")
#define STORE(to, from, bytes) START("cp.async.bulk.global.shared::cta.bulk_group", to, from, bytes)
#define ADD(to, from, bytes) START("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32", to, from, bytes)
#define COMMIT() asm volatile("cp.async.bulk.commit_group;" ::: "memory")
#define WAIT(groups) asm volatile("cp.async.bulk.wait_group " #groups ";" ::: "memory")
#define WAIT_READ(groups) asm volatile("cp.async.bulk.wait_group.read " #groups ";" ::: "memory")

KERNEL(two_tiles_take_turns) {  // grid=3 block=64
  __shared__ alignas(16) int tiles[2][64];
  for (int turn = 0; turn < 6; turn++) {
    if (T == 0) WAIT_READ(1);
    __syncthreads();
    tiles[turn % 2][T] = 100 * turn + T;
    __syncthreads();
    if (T == 0) {
      STORE(data + 64 * (6 * B + turn), tiles[turn % 2], 256);
      COMMIT();
    }
  }
  if (T == 0) WAIT(0);
  __syncthreads();
  CHECK(data[64 * (6 * B + T % 6) + T] == 100 * (T % 6) + T);
}

KERNEL(one_group_too_many_is_left_pending) {  // block=64
  __shared__ alignas(16) int tiles[2][64];
#pragma unroll 1
  for (int turn = 0; turn < 6; turn++) {
    if (T == 0) WAIT_READ(2);
    __syncthreads();
    tiles[turn % 2][T] = 100 * turn + T;  //~ Race
    __syncthreads();
    if (T == 0) {
      STORE(data + 64 * turn, tiles[turn % 2], 256);  //~ Race
      COMMIT();
    }
  }
}

KERNEL(wait_comes_after_the_barrier) {  // block=64
  __shared__ alignas(16) int tile[64];
  tile[T] = T;
  __syncthreads();
  if (T == 0) STORE(data, tile, 256);  //~ Race
  COMMIT();
  __syncthreads();
  WAIT_READ(0);
  tile[T] = 1000;  //~ Race
}

KERNEL(another_thread_waits) {  // block=64
  __shared__ alignas(16) int tile[64];
  tile[T] = T;
  __syncthreads();
  if (T == 0) STORE(data, tile, 256);  //~ Race
  COMMIT();
  if (T == 1) WAIT(0);
  __syncthreads();
  tile[T] = 1000;  //~ Race
}

KERNEL(copy_is_never_committed) {  // block=1
  __shared__ alignas(16) int tile[4];
  for (int at = 0; at < 4; at++) tile[at] = at;
  STORE(data, tile, 16);  //~ Race
  WAIT(0);
  tile[3] = 1000;  //~ Race
}

KERNEL(destination_is_read_after_a_wait_for_reads) {  // block=64
  __shared__ alignas(16) int tile[64];
  tile[T] = T + 1;
  __syncthreads();
  if (T == 0) STORE(data, tile, 256);  //~ Race
  COMMIT();
  WAIT_READ(0);
  __syncthreads();
  fresh[T] = data[T];  //~ Race
}

KERNEL(source_is_read_and_neighbours_are_written) {  // block=64
  __shared__ alignas(16) int tile[64];
  tile[T] = T;
  __syncthreads();
  if (T == 0) STORE(data + 16, tile + 16, 128);
  COMMIT();
  CHECK(tile[T] == T);
  if (T < 16 || T >= 48) tile[T] = data[T] = -1;
  WAIT(0);
  __syncthreads();
  CHECK(data[T] == tile[T]);
}

__device__ bool arrives_last(int* count) {
  __threadfence();
  const bool is_last = atomicAdd(count, 1) == gridDim.x - 1;
  __threadfence();
  return is_last;
}

KERNEL(blocks_add_and_the_last_reads) {  // grid=5 block=1
  __shared__ alignas(16) int tile[4];
  for (int at = 0; at < 4; at++) tile[at] = B;
  ADD(data, tile, 16);
  ADD(data, tile, 16);
  COMMIT();
  WAIT(0);
  if (arrives_last(data + 4)) CHECK(data[3] == 20);
}

KERNEL(block_signals_before_its_store_is_done) {  // grid=2 block=1
  __shared__ alignas(16) int tile[4];
  for (int at = 0; at < 4; at++) tile[at] = B + 1;
  STORE(data + 4 * B, tile, 16);  //~ Race
  COMMIT();
  WAIT_READ(0);
  if (arrives_last(data + 8)) fresh[0] = data[4 * (1 - B)];  //~ Race
}

KERNEL(every_lane_stores_more_rows_than_are_followed) {
  __shared__ alignas(16) int rows[32][4];
  for (int turn = 0; turn < 40; turn++) {
    for (int at = 0; at < 4; at++) rows[T][at] = turn + T;
    STORE(data + 4 * (32 * turn + T), rows[T], 16);
    COMMIT();
    WAIT_READ(0);
  }
  WAIT(0);
  __syncwarp();
  CHECK(data[4 * (32 * T + 31 - T)] == 31);
}
