#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>

#include <cuda.h>
#include <cuda_runtime.h>
#include <vector>

#include "dispatch_utils.h"

#define CHECK_CUDA(x) TORCH_CHECK(x.is_cuda(), #x " must be a CUDA tensor")

namespace fused {
namespace {

constexpr int kThreads = 128;
static bool g_logged = false;

template <typename scalar_t>
__device__ __forceinline__ scalar_t square(scalar_t x) {
  return x * x;
}

template <typename scalar_t>
__global__ void row_norm_kernel(const scalar_t* __restrict__ input, scalar_t* __restrict__ output, int64_t cols) {
  using acc_t = at::acc_type<scalar_t, true>;
  __shared__ acc_t partial[kThreads];
  acc_t sum = 0;
  for (int64_t c = threadIdx.x; c < cols; c += blockDim.x) sum += square<acc_t>(input[blockIdx.x * cols + c]);
  partial[threadIdx.x] = sum;
  for (int s = blockDim.x / 2; s > 0; s >>= 1) {
    if (threadIdx.x < s) partial[threadIdx.x] += partial[threadIdx.x + s];
  }
  if (threadIdx.x == 0) output[blockIdx.x] = sqrt(partial[0]);
}

template <typename scalar_t>
__global__ void gate_kernel(
    const torch::PackedTensorAccessor32<scalar_t, 2, torch::RestrictPtrTraits> gates,
    torch::PackedTensorAccessor32<scalar_t, 2, torch::RestrictPtrTraits> out) {
  const int n = blockIdx.y;
  const int c = blockIdx.x * blockDim.x + threadIdx.x;
  if (c < gates.size(1)) out[n][c] = square(gates[n][c]);
}

__global__ void scale_half_kernel(const at::Half* x, at::Half* y, float scale, int n) {
  CUDA_KERNEL_LOOP(i, n) {
    y[i] = x[i] * scale;
  }
}

}  // namespace

torch::Tensor row_norm(const torch::Tensor& input) {
  CHECK_CUDA(input);
  const at::cuda::OptionalCUDAGuard guard(device_of(input));
  auto output = torch::empty({input.size(0)}, input.options());
  const dim3 blocks(input.size(0));
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(input.scalar_type(), "row_norm", ([&] {
    row_norm_kernel<scalar_t><<<blocks, kThreads, 0, at::cuda::getCurrentCUDAStream()>>>(
        input.data_ptr<scalar_t>(), output.data_ptr<scalar_t>(), input.size(1));
  }));
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return output;
}

}  // namespace fused

TORCH_LIBRARY_IMPL(fused, CUDA, m) { m.impl("row_norm", &fused::row_norm); }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("row_norm", &fused::row_norm, "Norm of each row (CUDA)");
}
