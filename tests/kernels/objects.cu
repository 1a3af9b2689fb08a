// targets: 70 80 90
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/latch>
#include <cuda/pipeline>
#include <cuda/semaphore>
#include <cooperative_groups.h>
#include "harness.h"

#pragma nv_diag_suppress static_var_with_dynamic_init
namespace cg = cooperative_groups;
constexpr auto DEVICE = cuda::thread_scope_device, BLOCK = cuda::thread_scope_block;

KERNEL(atomics_of_every_size) {  // block=64
  auto& small = *(cuda::atomic<unsigned char, DEVICE>*)data;
  small.fetch_add(5);
  cuda::atomic_ref<long long, DEVICE>(((long long*)data)[1]).fetch_max(T, cuda::memory_order_relaxed);
  cuda::atomic_ref<float, BLOCK> product(((float*)data)[4]);
  for (float old = product.load(); !product.compare_exchange_weak(old, old + 2);) {}
  __syncthreads();
  CHECK(small.load() == 64 && data[2] == 63 && product.load() == 128);
}

KERNEL(waits_to_be_notified) {  // grid=2 block=64
  auto& flag = *(cuda::atomic<int, DEVICE>*)data;
  if (I == 127) data[1] = 5, flag.store(1), flag.notify_all();
  if (T > 2) return;
  flag.wait(0);
  CHECK(data[1] == 5);
}

KERNEL(flag_of_too_narrow_a_scope) {  // grid=2 block=1
  cuda::atomic_ref<int, BLOCK> flag(data[0]);
  if (B == 0) flag.store(1);  //~ Race
  else data[1] = flag.load();  //~ Race
}

__device__ cuda::binary_semaphore<DEVICE> mutex(1);
__device__ cuda::latch<DEVICE> all_here(12);

KERNEL(semaphore_and_latch) {  // grid=3 block=4
  mutex.acquire();
  data[0] += 1;
  mutex.release();
  all_here.arrive_and_wait();
  CHECK(data[0] == 12);
}

KERNEL(split_barrier) {  // block=64
  __shared__ cuda::barrier<BLOCK> barrier;
  __shared__ int tile[64];
  if (T == 0) init(&barrier, 64);
  __syncthreads();
  for (int round = 0; round < 3; round++) {
    tile[T] = T + round;
    auto token = barrier.arrive();
    barrier.wait(cuda::std::move(token));
    CHECK(tile[63 - T] == 63 - T + round);
    barrier.arrive_and_wait();
  }
}

KERNEL(written_after_arriving) {  // block=64
  __shared__ cuda::barrier<BLOCK> barrier;
  if (T == 0) init(&barrier, 64);
  __syncthreads();
  auto token = barrier.arrive();
  data[T] = T + 1;  //~ Race
  barrier.wait(cuda::std::move(token));
  fresh[T] = data[63 - T];  //~ Race
}

#if __CUDACC_VER_MAJOR__ >= 12  // In 11.8 a producer does not wait for the consumers.
KERNEL(pipeline_of_two_stages) {  // block=64
  __shared__ alignas(16) int tiles[2][64];
  __shared__ cuda::pipeline_shared_state<BLOCK, 2> state;
  for (int at = T; at < 320; at += 64) data[at] = at;
  auto block = cg::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  for (int done = 0, fetched = 0; done < 5; done++) {
    for (; fetched < min(5, done + 2); fetched++) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, tiles[fetched % 2], data + 64 * fetched, sizeof tiles[0], pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    CHECK(tiles[done % 2][63 - T] == 64 * done + 63 - T);
    pipeline.consumer_release();
  }
}
#endif

KERNEL(own_pipeline_orders_no_other_thread) {  // block=64
  __shared__ int tile[64];
  auto pipeline = cuda::make_pipeline();
  pipeline.producer_acquire();
  cuda::memcpy_async(tile + T, data + T, 4, pipeline); pipeline.producer_commit(); pipeline.consumer_wait();  //~ Race
  fresh[T] = tile[63 - T];  //~ Race
}
