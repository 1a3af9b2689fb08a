#include "common.cuh"
#include "rmsnorm.cuh"
#include <cstdint>

#if defined(GGML_USE_HIP)
#include <hip/hip_runtime.h>
#endif

#define CUDA_SCALE_BLOCK_SIZE 256

template <int block_size>
static __global__ void rms_f32(const float * x, float * dst, const int ncols, const float eps) {
    const int row = blockIdx.x*blockDim.y + threadIdx.y;
    const int tid = threadIdx.x;

    float tmp = 0.0f;
    for (int col = tid; col < ncols; col += block_size) {
        const float xi = x[row*ncols + col];
        tmp += xi * xi;
    }
    tmp = warp_reduce_sum(tmp);
    if constexpr (block_size > WARP_SIZE) {
        __shared__ float s_sum[32];
        if (threadIdx.x % WARP_SIZE == 0) s_sum[threadIdx.x / WARP_SIZE] = tmp;
        __syncthreads();
        tmp = warp_reduce_sum(s_sum[threadIdx.x % WARP_SIZE]);
    }

    const float scale = rsqrtf(tmp / ncols + eps);
    for (int col = tid; col < ncols; col += block_size) {
        dst[row*ncols + col] = scale * x[row*ncols + col];
    }
}

static __global__ void scale_f16(const half * x, float * dst, const float scale, const int64_t k) {
    const int64_t i = (int64_t)blockDim.x*blockIdx.x + threadIdx.x;
    if (i >= k) {
        return;
    }
    dst[i] = scale * __half2float(x[i]);
}

static void rms_f32_cuda(const float * x, float * dst, const int ncols, const int nrows, const float eps, cudaStream_t stream) {
    GGML_ASSERT(ncols % WARP_SIZE == 0);
    if (ncols < 1024) {
        const dim3 block_dims(WARP_SIZE, 1, 1);
        rms_f32<WARP_SIZE><<<nrows, block_dims, 0, stream>>>(x, dst, ncols, eps);
    } else {
        const dim3 block_dims(1024, 1, 1);
        rms_f32<1024><<<nrows, block_dims, 0, stream>>>(x, dst, ncols, eps);
    }
}

static void scale_f16_cuda(const half * x, float * dst, const float scale, const int64_t k, cudaStream_t stream) {
    const int num_blocks = (k + CUDA_SCALE_BLOCK_SIZE - 1) / CUDA_SCALE_BLOCK_SIZE;
    scale_f16<<<num_blocks, CUDA_SCALE_BLOCK_SIZE, 0, stream>>>(x, dst, scale, k);
}

void ggml_cuda_op_rms(ggml_backend_cuda_context & ctx, ggml_tensor * dst) {
    const ggml_tensor * src0 = dst->src[0];
    GGML_ASSERT(src0->type == GGML_TYPE_F32);
    float eps;
    memcpy(&eps, dst->op_params, sizeof(float));
    rms_f32_cuda((const float *)src0->data, (float *)dst->data, src0->ne[0], ggml_nrows(src0), eps, ctx.stream());
}
