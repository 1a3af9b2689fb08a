// A step from -0 to -1, whose sign bit the caller goes on to read.
extern "C" __global__ void step_down(const float *x, unsigned *bits, int n) {
    int t = blockIdx.x * blockDim.x + threadIdx.x;
    if (t >= n) return;
    bits[t] = __float_as_uint(x[t] > 2.0f ? -1.0f : -0.0f);
}
