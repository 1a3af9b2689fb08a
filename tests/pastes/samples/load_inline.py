import torch
from torch.utils.cpp_extension import load_inline

TILE = 16

cuda_source = f"""
#include <torch/extension.h>

__global__ void transpose_kernel(const float* in, float* out, int height, int width) {{
    __shared__ float tile[{TILE}][{TILE + 1}];
    int x = blockIdx.x * {TILE} + threadIdx.x, y = blockIdx.y * {TILE} + threadIdx.y;
    if (x < width && y < height) tile[threadIdx.y][threadIdx.x] = in[y * width + x];
    __syncthreads();
    x = blockIdx.y * {TILE} + threadIdx.x;
    y = blockIdx.x * {TILE} + threadIdx.y;
    if (x < height && y < width) out[y * height + x] = tile[threadIdx.x][threadIdx.y] * FACTOR;
}}

torch::Tensor transpose(torch::Tensor m) {{
    const auto height = m.size(0), width = m.size(1);
    auto out = torch::empty({{width, height}}, m.options());
    dim3 threads({TILE}, {TILE});
    dim3 blocks((width + threads.x - 1) / threads.x, (height + threads.y - 1) / threads.y);
    transpose_kernel<<<blocks, threads>>>(m.data_ptr<float>(), out.data_ptr<float>(), height, width);
    return out;
}}
"""

cpp_source = "torch::Tensor transpose(torch::Tensor m);"

module = load_inline(
    name="transpose_ext",
    cpp_sources=cpp_source,
    cuda_sources=cuda_source,
    functions=["transpose"],
    extra_cuda_cflags=["-O2", "-DFACTOR=2", "-gencode=arch=compute_86,code=sm_86"],
)
print(module.transpose(torch.rand(40, 24, device="cuda")))
