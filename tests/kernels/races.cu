// targets: 60 80
#include "harness.h"

KERNEL(shared_without_barrier) {  // block=64
  __shared__ int tile[64];
  tile[T] = T;  //~ Race
  data[T] = tile[T ^ 32];  //~ Race
}

KERNEL(shared_with_barrier) {  // block=64 grid=3
  __shared__ int tile[64];
  tile[T] = T;
  __syncthreads();
  CHECK(tile[63 - T] == 63 - T);
}

KERNEL(overwritten_while_read) {  // block=128
  __shared__ int value;
  if (T == 0) value = 1;
  __syncthreads();
  data[T] = value;  //~ Race
  __syncwarp();
  if (T == 127) value = 2;  //~ Race
  __syncthreads();
  data[T] += value;
}

KERNEL(barrier_does_not_order_blocks) {  // grid=2
  data[I] = I + 1;  //~ Race
  __syncthreads();
  data[100 + I] = data[I ^ 32];  //~ Race
}

KERNEL(late_writer_after_many_readers) {  // grid=9 block=64
  int seen = data[0];  //~ Race
  data[1 + I] = seen;
  __syncthreads();
  if (I == 8 * 64) data[0] = 5;  //~ Race
}

KERNEL(neighbouring_bytes_do_not_race) {  // grid=2 block=67
  ((char*)data)[I] = I;
  __syncthreads();
  CHECK(((char*)data)[B * 67 + 66 - T] == (char)(B * 67 + 66 - T));
}

KERNEL(one_byte_of_a_word) {  // block=64
  if (T == 0) data[0] = 0x01020304;  //~ Race
  if (T == 40) data[9] = ((char*)data)[2];  //~ Race
}

KERNEL(same_value) {  // grid=2 block=64
  data[0] = 7;  //~ SameValueWrite
}

KERNEL(different_values) {
  data[0] = T + 1;  //~ Race
}

KERNEL(lanes_without_syncwarp) {
  __shared__ int tile[32];
  tile[T] = T;  //~ Race
  data[T] = tile[T ^ 1];  //~ Race
}

KERNEL(lanes_with_syncwarp) {
  __shared__ int tile[32];
  tile[T] = T;
  __syncwarp(T < 16 ? 0xffff : 0xffff0000);
  CHECK(tile[T ^ 1] == (T ^ 1));
}

KERNEL(syncwarp_of_the_other_half) {
  __shared__ int tile[32];
  tile[T] = T;  //~ Race
  __syncwarp(T < 16 ? 0xffff : 0xffff0000);
  data[T] = tile[T ^ 16];  //~ Race
}

KERNEL(syncwarps_chain) {
  if (T == 0) data[0] = 3;
  if (T < 2) __syncwarp(3);
  if (T == 1 || T == 2) __syncwarp(6);
  if (T == 2) CHECK(data[0] == 3);
}

KERNEL(volatile_lanes) {
  __shared__ volatile int tile[32];
  tile[T] = T;  //~ WarpSynchronous
  data[T] = tile[T ^ 1];  //~ WarpSynchronous
}

KERNEL(plain_read_among_atomics) {  // block=64
  atomicAdd(data, 1);  //~ Race
  if (T == 0) data[1] = data[0];  //~ Race
}

KERNEL(block_atomics_across_blocks) {  // grid=2
  atomicAdd_block(data, 1);  //~ Race
}

KERNEL(block_atomics_within_blocks) {  // grid=2 block=64
  atomicAdd_block(data + B, 1);
  __syncthreads();
  CHECK(data[B] == 64);
}

KERNEL(store_among_shared_atomics) {  // block=64
  __shared__ volatile int counter;
  if (T == 0) counter = 0;
  __syncthreads();
  if (T == 0) counter = 1000;  //~ lockstep:Race
  if (T >= 32) atomicAdd((int*)&counter, 1);  //~ lockstep:Race
  __syncthreads();
  CHECK(counter >= 1000);
}

KERNEL(named_barrier_hands_over) {  // block=96
  __shared__ int tile[32];
  if (T < 32) {
    tile[T] = T;
    asm volatile("bar.arrive 1, 64;" ::: "memory");
  } else if (T < 64) {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    CHECK(tile[63 - T] == 63 - T);
  }
}

KERNEL(outside_the_named_barrier) {  // block=96
  if (T < 32) data[T] = T + 1;  //~ Race
  if (T < 64) asm volatile("bar.sync 1, 64;" ::: "memory");
  if (T >= 32) data[100 + T] = data[T % 32];  //~ Race
}

KERNEL(member_that_a_widened_load_ignores) {  // block=64 grid=2
  float4* bodies = (float4*)data;
  float sum = 1;
  for (int other = 0; other < 128; other++) sum += bodies[other].x + bodies[other].y + bodies[other].z;
  bodies[I].w = sum;
  CHECK(sum == 1);
}

KERNEL(member_that_a_vector_load_uses) {  // block=64
  float4 other = ((float4*)data)[63 - T];  //~ Race
  ((float4*)data)[T].w = other.x + other.y + other.z + other.w + 1;  //~ Race
}

KERNEL(flag_cleared_with_no_barrier) {  // block=64
  __shared__ int found;
  if (T == 0) found = 0;  //~ Race
  __syncwarp();
  if (data[T] == 0) found = 1;  //~ Race
  __syncthreads();
  data[T] = found;
}

KERNEL(flag_cleared_before_a_barrier) {  // block=64
  __shared__ int found;
  if (T == 0) found = 0;
  __syncthreads();
  if (data[T] == 0) found = 1;  //~ SameValueWrite
  __syncthreads();
  data[T] = found;
}

KERNEL(flag_read_by_one_of_its_writers) {  // grid=2 block=1
  if (B == 0) data[1] = data[0];  //~ Race
  data[0] = 1;  //~ Race
}

KERNEL(one_reader_among_the_bytes_of_a_word) {  // block=64
  __shared__ char cells[64];
  cells[T] = T;
  __syncthreads();
  int next = T == 31 ? cells[32] : 0;  //~ Race
  __syncwarp();
  if (T > 32) next = cells[T | 1] + cells[T];
  __syncwarp();
  if (T == 32) cells[32] = 1;  //~ Race
  data[T] = next;
}
