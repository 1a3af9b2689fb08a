#include <iostream>
#include <vector>

constexpr int square(int x) { return x * x; }

// `uint` and `INFINITY` come from headers that nvcc includes unasked.
__global__ void fill(float* out, uint n) {
    if (threadIdx.x < n) out[threadIdx.x] = threadIdx.x < square(2) ? 0 : INFINITY;
}

__host__ void launch(float* out, const std::vector<float>& host)
{
    fill<<<1, 32>>>(out, host.size());  // a stray }
    std::cout << "another } and \"{\"" << '}' << 1'000 << std::endl;
}

int main() {
    float* out;
    cudaMalloc(&out, 128);
    launch(out, std::vector<float>(32));
}
