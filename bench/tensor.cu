// Products of halves on the tensor cores, as Triton and CUTLASS write them: tiles of 128 by 128, in two stages of `cp.async`.
// Their twin in loops.c is the plain `matmul`.

constexpr int TILE = 128, DEPTH = 32;

__device__ unsigned shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// `a_at` and `b_at` say where eight halves go, given their row in the tile and which eight they are.
template <class A, class B>
__device__ void fetch(const short* in, int n, int k, A a_at, B b_at) {
  const short *a = in + blockIdx.y * TILE * n + k, *b = in + (n + k) * n + blockIdx.x * TILE;
  auto copy = [](uint4* to, const short* from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared(to)), "l"(from) : "memory");
  };
  for (int i = threadIdx.x; k < n && i < TILE * DEPTH / 8; i += 256) {
    copy(a_at(i / 4, i % 4), a + i / 4 * n + i % 4 * 8);
    copy(b_at(i / 16, i % 16), b + i / 16 * n + i % 16 * 8);
  }
  asm volatile("cp.async.commit_group;");
}

// The four sums that a thread holds of 16 rows and 8 columns.
__device__ void put(float* out, int n, int row, int column, const float* sums) {
  int lane = threadIdx.x % 32;
  out += (blockIdx.y * TILE + row + lane / 4) * n + blockIdx.x * TILE + column + lane % 4 * 2;
  *(float2*)out = {sums[0], sums[1]};
  *(float2*)(out + 8 * n) = {sums[2], sums[3]};
}

extern "C" __global__ void mma(float* out, const short* in, int n) {
  __shared__ uint4 a[2][TILE][DEPTH / 8 + 1], b[2][DEPTH][TILE / 8 + 1];
  auto start = [&](int k) {
    int stage = k / DEPTH % 2;
    fetch(in, n, k, [&](int row, int at) { return &a[stage][row][at]; }, [&](int row, int at) { return &b[stage][row][at]; });
  };
  int lane = threadIdx.x % 32, top = threadIdx.x / 128 * 64, left = threadIdx.x / 32 % 4 * 32;
  float sums[4][4][4] = {};
  start(0);
  for (int k = 0; k < n; k += DEPTH) {
    start(k + DEPTH);
    asm volatile("cp.async.wait_group 1;" ::: "memory");
    __syncthreads();
#pragma unroll
    for (int step = 0, stage = k / DEPTH % 2; step < DEPTH; step += 16) {
      unsigned x[4], y[8];
#pragma unroll
      for (int j = 0; j < 8; j += 4)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(y[j]), "=r"(y[j + 1]), "=r"(y[j + 2]), "=r"(y[j + 3])
                     : "r"(shared(&b[stage][step + lane % 16][left / 8 + j / 2 + lane / 16])));
#pragma unroll
      for (int i = 0; i < 4; i++) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                     : "r"(shared(&a[stage][top + 16 * i + lane % 16][step / 8 + lane / 16])));
#pragma unroll
        for (int j = 0; j < 4; j++)
          asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
              : "+f"(sums[i][j][0]), "+f"(sums[i][j][1]), "+f"(sums[i][j][2]), "+f"(sums[i][j][3])
              : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[2 * j]), "r"(y[2 * j + 1]));
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int at = 0; at < 16; at++) put(out, n, top + at / 4 * 16, left + at % 4 * 8, sums[at / 4][at % 4]);
}

__device__ unsigned long long descriptor(const void* start, unsigned leading, unsigned long long stride) {
  return shared(start) / 16 | leading / 16 << 16 | stride / 16 << 32;
}

#define FOUR(at) "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3])
#define SIXTEEN(at) FOUR(at), FOUR(at + 4), FOUR(at + 8), FOUR(at + 12)
#define SUMS SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)
#define TEN(t) "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"

extern "C" __global__ void wgmma(float* out, const short* in, int n) {
  __shared__ __align__(128) uint4 a[2][DEPTH / 8][TILE], b[2][TILE / 8][DEPTH];
  auto start = [&](int k) {
    int stage = k / DEPTH % 2;
    fetch(in, n, k, [&](int row, int at) { return &a[stage][at][row]; }, [&](int row, int at) { return &b[stage][at][row]; });
  };
  float sums[64] = {};
  start(0);
  for (int k = 0; k < n; k += DEPTH) {
    start(k + DEPTH);
    asm volatile("cp.async.wait_group 1; fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    asm volatile("wgmma.fence.sync.aligned;" : SUMS);
#pragma unroll
    for (int step = 0, stage = k / DEPTH % 2; step < DEPTH; step += 16)
      asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {" TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5)
                   "%60,%61,%62,%63}, %64, %65, 1, 1, 1, 0, 1;"
                   : SUMS
                   : "l"(descriptor(&a[stage][step / 8][threadIdx.x / 128 * 64], 16 * TILE, 128)),
                     "l"(descriptor(&b[stage][0][step], 128, 16 * DEPTH)));
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" : SUMS::"memory");
    __syncthreads();
  }
#pragma unroll
  for (int at = 0; at < 16; at++) put(out, n, threadIdx.x / 32 * 16, 8 * at, sums + 4 * at);
}
