// Each is right, and must pass with nothing but guesses.
#include <cuda_fp16.h>
#include <stdint.h>
#define TILE 16
#define RADIUS 2
typedef float real;
struct Particle { float x, y, z, mass; };
struct Image { float* pixels; int width, height; };
enum Mode { Add, Subtract };

__global__ void unguarded(const float* a, const float* b, float* c) {
    int i = threadIdx.x + blockIdx.x * blockDim.x;
    c[i] = a[i] + b[i];
}
__global__ void one_block(int* data) { data[threadIdx.x] *= 2; }
__global__ void one_thread(const double* x, double* total, int n) {
    double sum = 0;
    for (int i = 0; i < n; i++) sum += x[i];
    *total = sum;
}
__global__ void strided(real* __restrict__ x, size_t count, Mode mode) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += (size_t)gridDim.x * blockDim.x)
        x[i] += mode == Add ? 1 : -1;
}
__global__ void product(const float* A, const float* B, float* C, int M, int N, int K) {
    int row = blockIdx.y * blockDim.y + threadIdx.y, col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < M && col < N) {
        float sum = 0;
        for (int k = 0; k < K; ++k) sum += A[row * K + k] * B[k * N + col];
        C[row * N + col] = sum;
    }
}
__global__ void tiled(const float* A, const float* B, float* C, int n) {
    __shared__ float a[TILE][TILE], b[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * TILE + ty, col = blockIdx.x * TILE + tx;
    float sum = 0;
    for (int t = 0; t < n / TILE; t++) {
        a[ty][tx] = A[row * n + t * TILE + tx];
        b[ty][tx] = B[(t * TILE + ty) * n + col];
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += a[ty][k] * b[k][tx];
        __syncthreads();
    }
    C[row * n + col] = sum;
}
template <typename T> __global__ void partial_sums(const T* in, T* out, unsigned n) {
    extern __shared__ float sdata[];
    unsigned tid = threadIdx.x, i = blockIdx.x * (blockDim.x * 2) + threadIdx.x;
    sdata[tid] = (i < n ? in[i] : 0) + (i + blockDim.x < n ? in[i + blockDim.x] : 0);
    __syncthreads();
    for (unsigned s = blockDim.x / 2; s > 0; s >>= 1) {
        if (tid < s) sdata[tid] += sdata[tid + s];
        __syncthreads();
    }
    if (tid == 0) out[blockIdx.x] = sdata[0];
}
__global__ void histogram(const unsigned char* bytes, unsigned* bins, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(&bins[bytes[i]], 1);
}
__global__ void vectors(const float4* in, float4* out, float2 shift, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float4 v = in[i];
    out[i] = make_float4(v.x + shift.x, v.y + shift.y, v.z, v.w);
}
__global__ void particles(Particle* p, float dt, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) p[i].x += p[i].mass * dt;
}
__global__ void by_value(Image image, float gain) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < image.width && y < image.height) image.pixels[y * image.width + x] *= gain;
}
__global__ void gray(const uint8_t* rgb, uint8_t* out, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int at = (y * width + x) * 3;
    out[y * width + x] = (rgb[at] + rgb[at + 1] + rgb[at + 2]) / 3;
}
__global__ void blur(const float* in, float* out, int w, int h) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < RADIUS || y < RADIUS || x >= w - RADIUS || y >= h - RADIUS) return;
    float sum = 0;
    for (int d = -RADIUS; d <= RADIUS; d++) sum += in[(y + d) * w + x + d];
    out[y * w + x] = sum;
}
__global__ void sparse(int rows, const int* row_ptr, const int* columns, const float* values, const float* x, float* y) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0;
    for (int j = row_ptr[row]; j < row_ptr[row + 1]; j++) sum += values[j] * x[columns[j]];
    y[row] = sum;
}
__global__ void row_each(const half* in, float* out, int rows, int cols) {
    const half* row = in + blockIdx.x * cols;
    for (int c = threadIdx.x; c < cols; c += blockDim.x) out[blockIdx.x * cols + c] = __half2float(row[c]);
}
__global__ void volume(float* v, int nx, int ny, int nz) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
    int k = blockIdx.z * blockDim.z + threadIdx.z;
    if (i < nx && j < ny && k < nz) v[(k * ny + j) * nx + i] = i + j + k;
}
__global__ void flat(const float* x, const float* bias, float* y, int batch, int channels, int size) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < batch * channels * size) y[i] = x[i] + bias[(i / size) % channels];
}
__device__ int global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
__global__ void helped(float out[], int n, bool negate) {
    int i = global_index();
    if (i < n) out[i] = negate ? -i : i;
}
__global__ void four_each(const float* in, float* out, int n) {
    int i = (blockIdx.x * blockDim.x + threadIdx.x) * 4;
    if (i + 3 < n) *reinterpret_cast<float4*>(out + i) = *reinterpret_cast<const float4*>(in + i);
}
