"""CuPy kernels. The argument chooses a case, and a comment marks the line that its finding is on."""

import sys
import time

import cupy as cp
import numpy as np

case = int(sys.argv[1])
BLOCK = 64
module = cp.RawModule(
    code=f"""
extern "C" __global__ void fill(float *x, int n) {{
    int i = blockIdx.x * {BLOCK} + threadIdx.x;
    if (i < n) x[i] = SCALE * i;  // 1
}}

extern "C" __global__ void mirror(float *x, int wait) {{
    __shared__ float tile[256];
    tile[threadIdx.x] = x[threadIdx.x];
    if (wait) __syncthreads();
    x[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];  // 2
}}
""",
    options=("-DSCALE=2",),
)
fill, mirror = module.get_function("fill"), module.get_function("mirror")

cp.cuda.set_allocator(cp.cuda.MemoryPool().malloc)
began = time.perf_counter()
x = cp.zeros(100, cp.float32)
fill((2,), (BLOCK,), (x, np.int32(101 if case == 1 else 100)))
mirror((1,), (64,), (x, np.int32(case != 2)))
if case == 3:
    shift = cp.ElementwiseKernel(
        "raw float32 x",
        "float32 y",
        "y = x[i + 1]",  # 3
    )
    shift(x, cp.empty_like(x))
if case == 4:
    with cp.cuda.Stream(non_blocking=True):
        fill((2,), (BLOCK,), (x, np.int32(50)))  # 4
if case == 5:
    assert x.max() == 0, "it is not zero"  # 5
if case == 6:
    x.reshape(7)  # 6
print(int(x.sum()), x[:2].tolist(), cp.sort(x)[-1], cp.cuda.Device().compute_capability, np.random.rand())
print(f"{time.perf_counter() - began:.1f} s")
