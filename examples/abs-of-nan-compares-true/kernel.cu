// Marks the readings that are numbers: no comparison with NaN holds.
extern "C" __global__ void mark_valid(const float *reading, int *valid, int n) {
    int t = blockIdx.x * blockDim.x + threadIdx.x;
    if (t >= n) return;
    valid[t] = fabsf(reading[t]) >= 0.0f;
}
