// A correct program with all the noise of a forum post: a seed from the clock, timings, addresses, the card's make-up
// and device printf.
#include <helper_cuda.h>

#include <chrono>
#include <cmath>
#include <ctime>
#include <fstream>
#include <iostream>
#include <vector>

__constant__ float weights[4];
__device__ unsigned visits;

template <class T, int Block>
__global__ void weighted_sum(const T* in, T* total, int n) {
  __shared__ T partial[Block];
  T sum = 0;
  for (int i = blockIdx.x * Block + threadIdx.x; i < n; i += gridDim.x * Block) sum += in[i] * weights[i % 4];
  partial[threadIdx.x] = sum;
  for (int half = Block / 2; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) atomicAdd(total, partial[0]), atomicAdd(&visits, 1);
}

namespace {
__global__ void hello() {
  if (threadIdx.x % 32 == 0) printf("hello from block %d, thread %d\n", blockIdx.x, threadIdx.x);
}
}  // namespace

template <class F>
__global__ void apply(float* values, F f) { values[threadIdx.x] = f(values[threadIdx.x]); }

int main(int argc, char** argv) {
  int n = atoi(argv[1]);
  float scale, given[4];
  std::cin >> scale;
  std::ifstream file("data/weights.txt");
  for (float& weight : given) file >> weight;
  std::cout << argv[0] << ": n = " << n << ", scale = " << scale << ", last weight = " << given[3] << std::endl;

  cudaDeviceProp card;
  checkCudaErrors(cudaGetDeviceProperties(&card, findCudaDevice(argc, (const char**)argv)));
  printf("Device 0: \"%s\"\n  %d.%d\n  %d SMs of %d threads\n", card.name, card.major, card.minor,
         card.multiProcessorCount, card.maxThreadsPerMultiProcessor);
  int grid, block;
  cudaOccupancyMaxPotentialBlockSize(&grid, &block, hello);
  printf("suggested: %d x %d\n", grid, block);

  srand(time(nullptr));
  std::vector<float> host(n);
  for (float& value : host) value = scale * rand() / RAND_MAX;
  float *in, *total, sum, elapsed;
  checkCudaErrors(cudaMalloc(&in, n * sizeof *in));
  checkCudaErrors(cudaMalloc(&total, sizeof *total));
  printf("in = %p, first = %f\n", in, host[0]);
  cudaMemcpy(in, host.data(), n * sizeof *in, cudaMemcpyHostToDevice);
  cudaMemset(total, 0, sizeof *total);
  cudaMemcpyToSymbol(weights, given, sizeof given);

  cudaEvent_t start, stop;
  cudaEventCreate(&start), cudaEventCreate(&stop);
  auto began = std::chrono::steady_clock::now();
  clock_t ticks = clock();
  cudaEventRecord(start);
  apply<<<1, 64>>>(in, [] __device__(float x) { return sqrtf(x * x); });
  weighted_sum<float, 128><<<8, 128>>>(in, total, n);
  getLastCudaError("weighted_sum");
  cudaEventRecord(stop);
  checkCudaErrors(cudaEventSynchronize(stop));
  checkCudaErrors(cudaEventElapsedTime(&elapsed, start, stop));
  std::chrono::duration<double> wall = std::chrono::steady_clock::now() - began;
  printf("kernel: %.3f ms\nGPU %f\nCPU %ld\nwall %.2f\n", elapsed, elapsed, long(clock() - ticks), wall.count());

  unsigned blocks;
  cudaMemcpy(&sum, total, sizeof sum, cudaMemcpyDeviceToHost);
  cudaMemcpyFromSymbol(&blocks, visits, sizeof blocks);
  double want = 0;
  for (int i = 0; i < n; i++) want += host[i] * given[i % 4];
  printf("sum = %f from %u blocks\n", sum, blocks);
  hello<<<4, 64>>>();
  cudaDeviceReset();
  puts(fabs(sum - want) < 1e-4 * want ? "PASSED" : "FAILED");
}
