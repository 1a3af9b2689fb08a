// Each thread reports how many in its block are over the limit, and, as a float's bits, whether any in its warp is.
extern "C" __global__ void report(const int *level, int *count, unsigned long long *flag) {
    int t = blockIdx.x * blockDim.x + threadIdx.x;
    count[t] = __syncthreads_count(level[t] > 100);
    float any = __any_sync(0xffffffff, level[t] > 100) != 0;
    flag[t] = __float_as_uint(any);
}
