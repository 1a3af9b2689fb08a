// targets: 80
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cuda/atomic>
#include "harness.h"

KERNEL(cub_reduces_a_partial_tile) {  // block=96
  using Reduce = cub::BlockReduce<int, 96>;
  using Raking = cub::BlockReduce<int, 96, cub::BLOCK_REDUCE_RAKING>;
  __shared__ Reduce::TempStorage room;
  __shared__ Raking::TempStorage raking;
  if (T < 70) fresh[T] = T;
  int sum = Reduce(room).Sum(fresh[T], 70), raked = Raking(raking).Sum(fresh[T], 70);
  if (T == 0) CHECK(sum == 2415 && raked == sum);
}

KERNEL(cub_scans_a_partial_tile) {  // block=64
  using Load = cub::BlockLoad<int, 64, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Scan = cub::BlockScan<int, 64>;
  __shared__ union { Load::TempStorage load; Scan::TempStorage scan; } room;
  for (int at = T; at < 201; at += 64) data[at] = 2;
  __syncthreads();
  int items[4];
  Load(room.load).Load(data, items, 201);
  __syncthreads();
  Scan(room.scan).ExclusiveSum(items, items);
  for (int at = 0; at < 4; at++) if (4 * T + at < 201) CHECK(items[at] == 2 * (4 * T + at));
}

KERNEL(cub_sorts) {  // block=64
  using Sort = cub::BlockRadixSort<int, 64, 2>;
  __shared__ Sort::TempStorage room;
  int keys[2] = {2 * T * 37 % 128 - 9, (2 * T + 1) * 37 % 128 - 9};
  Sort(room).Sort(keys);
  CHECK(keys[0] == 2 * T - 9 && keys[1] == 2 * T - 8);
}

KERNEL(cub_storage_reused_too_soon) {  // block=64
  using Reduce = cub::BlockReduce<int, 64>;
  __shared__ Reduce::TempStorage room;
  for (int round = 0; round < 2; round++) data[round * 64 + T] = Reduce(room).Sum(T + round) * (T == 0);  //~ Race
}

using Flag = cuda::atomic<int, cuda::thread_scope_device>;

KERNEL(release_and_acquire) {  // grid=2 block=1
  Flag& flag = *(Flag*)data;
  if (B == 1) {
    data[1] = 5;
    flag.store(1, cuda::memory_order_release);
  } else {
    while (!flag.load(cuda::memory_order_acquire)) {}
    CHECK(data[1] == 5);
  }
}

KERNEL(relaxed_between_fences) {  // grid=2 block=1
  Flag& flag = *(Flag*)data;
  if (B == 1) {
    data[1] = 5;
    cuda::atomic_thread_fence(cuda::memory_order_release, cuda::thread_scope_device);
    flag.store(1, cuda::memory_order_relaxed);
  } else {
    while (!flag.load(cuda::memory_order_relaxed)) {}
    cuda::atomic_thread_fence(cuda::memory_order_acquire, cuda::thread_scope_device);
    CHECK(data[1] == 5);
  }
}

KERNEL(release_without_acquire) {  // grid=2 block=1
  Flag& flag = *(Flag*)data;
  if (B == 1) {
    data[1] = 5;  //~ Race
    flag.store(1, cuda::memory_order_release);
  } else {
    while (!flag.load(cuda::memory_order_relaxed)) {}
    data[2] = data[1];  //~ Race
  }
}
