// targets: 90
#include <mma.h>
#include "harness.h"

using namespace nvcuda;

KERNEL(copies_land_by_group) {
  __shared__ int4 tile[2][32];
  ((int4*)data)[T] = make_int4(T, 1, 2, 3);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16; cp.async.commit_group;" ::"r"(shared(&tile[0][T])), "l"(data + 4 * T) : "memory");
  asm volatile("cp.async.ca.shared.global [%0], [%1], 16, 8; cp.async.commit_group;" ::"r"(shared(&tile[1][T])), "l"(data + 4 * T) : "memory");
  asm volatile("cp.async.wait_group 1;" ::: "memory");
  CHECK(tile[0][T].x == T && tile[0][T].w == 3);
  asm volatile("cp.async.wait_all;" ::: "memory");
  CHECK(tile[1][T].y == 1 && tile[1][T].z == 0);
}

KERNEL(copy_never_waited_for) {
  __shared__ int tile[32];
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;" ::"r"(shared(tile + T)), "l"(data + T) : "memory");  //~ Race
  __syncthreads();
  fresh[T] = tile[T];  //~ Race
}

#define COPY(to, from) asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;" ::"r"(shared(to)), "l"(from) : "memory")
#define WAIT(pending) asm volatile("cp.async.wait_group " #pending ";" ::: "memory")

KERNEL(two_stages) {  // block=64 grid=2
  __shared__ int tiles[2][64];
  if (blockIdx.x == 0) for (int at = T; at < 320; at += 64) data[at] = at;
  const int* source = data + (blockIdx.x ? 320 : 0);
  COPY(&tiles[0][T], source + T);
  for (int stage = 0; stage < 4; stage++) {
    COPY(&tiles[~stage & 1][T], source + 64 * (stage + 1) + T);
    WAIT(1);
    __syncthreads();
    CHECK(blockIdx.x || tiles[stage & 1][63 - T] == 64 * stage + 63 - T);
    __syncthreads();
  }
}

KERNEL(one_group_too_few_waited_for) {
  __shared__ int tiles[2][32];
  tiles[0][T] = tiles[1][T] = 7;
  COPY(&tiles[0][T], data + T);
  COPY(&tiles[1][T], data + 32 + T);  //~ Race
  WAIT(1);
  fresh[T] = tiles[0][T];
  fresh[32 + T] = tiles[1][T];  //~ Race
}

KERNEL(tile_reused_under_a_copy) {
  __shared__ int tile[32];
  COPY(tile + T, data + T);  //~ Race
  __syncthreads();
  tile[31 - T] = T + 1;  //~ Race
  WAIT(0);
}

KERNEL(clamped_copies_agree) {  // block=64
  __shared__ int tile[40];
  COPY(tile + min(T, 39), data + min(T, 39));  //~ SameValueWrite
  WAIT(0);
  __syncthreads();
  fresh[T] = tile[T % 40] + 1;
}

#if __CUDACC_VER_MAJOR__ >= 12
__device__ bool elected() {
  int chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(chosen));
  return chosen;
}

__device__ void bulk_load(int* tile, const int* data, unsigned long long* barrier) {
  if (T == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(shared(barrier)) : "memory");
  __syncthreads();
  if (T < 32 && elected()) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];"
                 "mbarrier.arrive.expect_tx.release.cta.shared::cta.b64 _, [%2], %3;"
                 ::"r"(shared(tile)), "l"(data), "r"(shared(barrier)), "r"(256) : "memory");
  }
  wait_for_phase(shared(barrier), 0);
}

KERNEL(bulk_copies) {  // block=64
  __shared__ alignas(16) int tile[64];
  __shared__ unsigned long long barrier;
  data[T] = 3 * T;
  asm volatile("fence.proxy.async;" ::: "memory");
  bulk_load(tile, data, &barrier);
  CHECK(tile[63 - T] == 3 * (63 - T));
  if (T == 0) {
    asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%0], [%1], 256;"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::"l"(data), "r"(shared(tile)) : "memory");
  }
  __syncthreads();
  CHECK(((volatile int*)data)[T] == 6 * T);
}

KERNEL(bulk_copy_never_waited_for) {
  __shared__ alignas(16) int tile[32];
  __shared__ unsigned long long barrier;
  if (T == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async; mbarrier.arrive.expect_tx.shared.b64 _, [%0], 128;" ::"r"(shared(&barrier)) : "memory");
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 128, [%2];" ::"r"(shared(tile)), "l"(data), "r"(shared(&barrier)) : "memory");  //~ Race
  }
  __syncthreads();
  fresh[T] = tile[T];  //~ Race
}
#endif

KERNEL(wmma_product) {
  __shared__ alignas(32) half a[16 * 24], b[16 * 16];
  __shared__ alignas(32) float c[16 * 16];
  for (int at = T; at < 256; at += 32) a[at / 16 * 24 + at % 16] = at % 7, b[at] = at % 5;
  __syncthreads();
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
  wmma::fill_fragment(sum, 1.0f);
  wmma::load_matrix_sync(left, a, 24);
  wmma::load_matrix_sync(right, b, 16);
  wmma::mma_sync(sum, left, right, sum);
  wmma::store_matrix_sync(c, sum, 16, wmma::mem_row_major);
  __syncthreads();
  for (int at = T; at < 256; at += 32) {
    int expected = 1;
    for (int k = 0; k < 16; k++) expected += (at / 16 * 16 + k) % 7 * ((at % 16 * 16 + k) % 5);
    CHECK(c[at] == expected);
  }
}

KERNEL(ldmatrix_feeds_mma) {
  __shared__ alignas(16) half a[16][16], b[16][8], copy[16][16];
  for (int at = T; at < 256; at += 32) a[at / 16][at % 16] = at % 7;
  for (int at = T; at < 128; at += 32) b[at / 8][at % 8] = at % 5;
  __syncthreads();
  unsigned l[4], r[2];
  float d[4];
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(l[0]), "=r"(l[1]), "=r"(l[2]), "=r"(l[3]) : "r"(shared(&a[T % 16][T / 16 * 8])) : "memory");
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];" : "=r"(r[0]), "=r"(r[1]) : "r"(shared(b[T % 16])) : "memory");
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %10, %10, %10};"
               : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3]) : "r"(l[0]), "r"(l[1]), "r"(l[2]), "r"(l[3]), "r"(r[0]), "r"(r[1]), "f"(0.0f));
  for (int at = 0; at < 4; at++) {
    int row = T / 4 + at / 2 * 8, column = T % 4 * 2 + at % 2, expected = 0;
    for (int k = 0; k < 16; k++) expected += (row * 16 + k) % 7 * ((k * 8 + column) % 5);
    CHECK(d[at] == expected);
  }
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%4], {%0, %1, %2, %3};"
               ::"r"(l[0]), "r"(l[1]), "r"(l[2]), "r"(l[3]), "r"(shared(&copy[T % 16][T / 16 * 8])) : "memory");
  __syncthreads();
  CHECK(copy[T / 2][T % 13] == a[T / 2][T % 13]);
}

KERNEL(ldmatrix_before_the_barrier) {  // block=64
  __shared__ int4 rows[64];
  rows[T] = make_int4(T, T, T, T);  //~ Race
  __syncwarp();
  unsigned word;
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];" : "=r"(word) : "r"(shared(rows + 63 - T)) : "memory");  //~ Race
  data[T] = word;
}

// Odd lanes copy zeros. Then each half of the warp waits by itself, and one of them too early.
KERNEL(half_a_warp_waits_for_a_copy) {
  __shared__ int4 tile[32];
  ((int4*)data)[T] = make_int4(T, 1, 2, 3);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared(tile + T)), "l"(data + 4 * T), "r"(T % 2 ? 0 : 16) : "memory");  //~ Race
  if (T < 16) {
    asm volatile("cp.async.wait_all;" ::: "memory");
    CHECK(tile[T].w == (T % 2 ? 0 : 3));
  }
  __syncwarp();
  if (T >= 16) fresh[T] = tile[T].y;  //~ Race
}
