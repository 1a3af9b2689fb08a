// Usage: launches COUNT MANNER. With 1 it waits after each launch, and with 2 its memory is managed.
#include <cstdio>
#include <cstdlib>

__global__ void add(int* totals, int step) { totals[threadIdx.x] += step; }

int main(int, char** words) {
  int count = atoi(words[1]), manner = atoi(words[2]), *totals, total;
  if (manner == 2) cudaMallocManaged(&totals, 32 * sizeof(int));
  else cudaMalloc(&totals, 32 * sizeof(int));
  cudaMemset(totals, 0, 32 * sizeof(int));
  for (int launch = 0; launch < count; launch++) {
    add<<<1, 32>>>(totals, launch % 2);
    if (manner == 1) cudaDeviceSynchronize();
  }
  cudaMemcpy(&total, totals, sizeof total, cudaMemcpyDefault);
  return total != count / 2;
}
