// Too heavy for the emulator. It has one fault, and would seem to have a second, and to fail, if skipped blocks counted.
#include <cstdio>

const int THREADS = 32, BLOCKS = 4096, COUNT = THREADS * BLOCKS;

// Every element becomes 1, slowly.
__global__ void settle(unsigned* values, int turns) {
  unsigned at = blockIdx.x * blockDim.x + threadIdx.x, value = at | 1;
  while (turns--) value *= value;
  values[at] = value;
}

__global__ void gather(int* to, const unsigned* ones) { to[ones[COUNT / 2] - 1] = 1; }

__global__ void put(int* to, int at) { to[at] = 1; }

int main() {
  unsigned *values, middle;
  int *single, *other;
  cudaMalloc(&values, COUNT * sizeof *values);
  cudaMalloc(&single, sizeof *single);
  cudaMalloc(&other, sizeof *other);
  settle<<<BLOCKS, THREADS>>>(values, 1 << 20);
  gather<<<1, 1>>>(other, values);
  cudaMemcpy(&middle, values + COUNT / 2, sizeof middle, cudaMemcpyDeviceToHost);
  put<<<1, 1>>>(single, 1);
  printf("%u\n", middle);
  return middle != 1;
}
