import cupy as cp

BLOCK = 128
n = 4 * BLOCK

source = r'''
extern "C" __global__
void reverse_blocks(const float* x, float* y) {
    extern __shared__ float tile[];
    int i = blockDim.x * blockIdx.x + threadIdx.x;
    tile[threadIdx.x] = x[i];
    y[i] = tile[blockDim.x - 1 - threadIdx.x];
}
'''
kernel = cp.RawKernel(source, 'reverse_blocks', options=('-std=c++17', '-I/opt/include'))

x = cp.arange(n, dtype=cp.float32)
y = cp.zeros_like(x)
kernel((x.size // BLOCK,), (BLOCK,), (x, y), shared_mem=BLOCK * 4)
print(y[:4])  # it's not [127, 126, 125, 124] every time
