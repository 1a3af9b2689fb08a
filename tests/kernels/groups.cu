// targets: 90
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/barrier>
#include "harness.h"

namespace cg = cooperative_groups;

KERNEL(tiles_and_coalesced_groups) {  // block=128
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  CHECK(cg::reduce(tile, T, cg::plus<int>()) == 8 * (T & ~7) + 28 && cg::inclusive_scan(tile, 1) == T % 8 + 1);
  auto thirds = cg::labeled_partition(cg::tiled_partition<32>(cg::this_thread_block()), T % 32 % 3);
  CHECK(cg::reduce(thirds, 1.0f, cg::plus<float>()) == (T % 32 % 3 == 2 ? 10 : 11));
#if __CUDACC_VER_MAJOR__ >= 12
  CHECK(cg::reduce(cg::tiled_partition<64>(cg::this_thread_block()), 1, cg::plus<int>()) == 64);
#endif
}

KERNEL(grid_sync) {  // grid=12 block=64 cooperative=1
  for (int round = 0; round < 3; round++) {
    data[I] = I + round;
    cg::this_grid().sync();
    CHECK(data[767 - I] == 767 - I + round);
    cg::this_grid().sync();
  }
}

KERNEL(grid_sync_missing_after_reads) {  // grid=4 cooperative=1
  data[I] = I;
  cg::this_grid().sync();
  int seen = data[127 - I];  //~ Race
  data[I] = seen + 1000;  //~ Race
}

KERNEL(distributed_shared_memory) {  // grid=8 block=64 cluster=4
  __shared__ int tile[64], total;
  cg::cluster_group cluster = cg::this_cluster();
  tile[T] = I;
  if (T == 0) total = 0;
  cluster.sync();
  CHECK(cluster.map_shared_rank(tile, (cluster.block_rank() + 1) % 4)[T] == ((B & 4) + (B + 1) % 4) * 64 + T);
  atomicAdd(cluster.map_shared_rank(&total, 0), 1);
  cluster.sync();
  CHECK(total == (B % 4 ? 0 : 256));
}

KERNEL(remote_write_without_cluster_sync) {  // grid=2 cluster=2
  __shared__ int tile[32];
  cg::cluster_group cluster = cg::this_cluster();
  tile[T] = 0;
  cluster.sync();
  cluster.map_shared_rank(tile, cluster.block_rank() ^ 1)[T] = 1;  //~ Race
  __syncthreads();
  data[I] = tile[T];  //~ Race
  cluster.sync();
}

KERNEL(group_copies_asynchronously) {  // block=64
  __shared__ alignas(16) int tile[256];
  for (int at = T; at < 256; at += 64) data[at] = at;
  __syncthreads();
  cg::memcpy_async(cg::this_thread_block(), tile, data, cuda::aligned_size_t<16>(sizeof tile));
  cg::wait(cg::this_thread_block());
  CHECK(tile[255 - T] == 255 - T);
}

KERNEL(barrier_object_with_copies) {  // block=64
  __shared__ alignas(16) int tile[64];
  __shared__ alignas(8) char room[sizeof(cuda::barrier<cuda::thread_scope_block>)];
  auto& barrier = *(cuda::barrier<cuda::thread_scope_block>*)room;
  if (T == 0) init(&barrier, 64);
  for (int at = T; at < 256; at += 64) data[at] = at;
  __threadfence();
  asm volatile("fence.proxy.async;");
  __syncthreads();
  for (int round = 0; round < 4; round++) {
    cuda::memcpy_async(cg::this_thread_block(), tile, data + 64 * round, cuda::aligned_size_t<16>(sizeof tile), barrier);
    barrier.arrive_and_wait();
    CHECK(tile[63 - T] == 64 * round + 63 - T);
    barrier.arrive_and_wait();
  }
}
