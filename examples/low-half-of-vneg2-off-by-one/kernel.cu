// Negates a pair of 16-bit samples and keeps the lower one.
extern "C" __global__ void negate_low(const unsigned *pairs, int *out, int n) {
    int t = blockIdx.x * blockDim.x + threadIdx.x;
    if (t >= n) return;
    out[t] = (short)__vneg2(pairs[t]);
}
