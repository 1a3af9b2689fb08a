"""Multiplies two matrices in one block."""
import numpy as np
import pycuda.autoinit
import pycuda.driver as drv
from pycuda import gpuarray
from pycuda.compiler import SourceModule

SIZE = 8

template = """
#include <stdio.h>
__global__ void multiply(float *a, float *b, float *c, int scale)
{
    int tx = threadIdx.x, ty = threadIdx.y;
    float sum = 0;
    for (int k = 0; k < %(SIZE)s; ++k)
        sum += a[ty * %(SIZE)s + k] * b[k * %(SIZE)s + tx];
    c[ty * %(SIZE)s + tx] = sum * scale + tx %% 2;
    if (tx + ty == 0) printf("first %%.0f\\n", c[0]);
}
"""

a = np.ones((SIZE, SIZE)).astype(np.float32)
b_gpu = gpuarray.to_gpu(np.full((SIZE, SIZE), 2, dtype=np.float32))
c_gpu = gpuarray.empty((SIZE, SIZE), np.float32)

mod = SourceModule(template % {"SIZE": SIZE})
multiply = mod.get_function("multiply")
multiply(drv.In(a), b_gpu, c_gpu, np.int32(3),
         block=(SIZE, SIZE, 1), grid=(1, 1))
print(c_gpu.get())
