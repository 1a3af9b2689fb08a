// The third launch has a race. Its arguments are of every kind that a capture must keep.
#include <cstdio>
#include <vector>

struct View {
  short stride;
  const float* values;
  int length;
};

__constant__ float gain[2];
__device__ int unrelated;

__global__ void count_up(float* values) { values[blockIdx.x * blockDim.x + threadIdx.x] += threadIdx.x, unrelated = 1; }

template <class T>
__global__ void mirror(View in, T* out, const T* tail, double bias, int* unused) {
  extern __shared__ float tile[];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  tile[threadIdx.x] = i < in.length ? in.values[i * in.stride] : 0;
  if (i < in.length) out[i] = tile[blockDim.x - 1 - threadIdx.x] * gain[1] + *tail + bias;
}

__global__ void follow(float** table) { **table = 1; }

int main() {
  std::vector<float> host(128, 1);
  float *values, *out, **table, gains[] = {2, 3};
  cudaMalloc(&values, 512), cudaMalloc(&out, 512), cudaMalloc(&table, 8);
  cudaMemcpy(values, host.data(), 512, cudaMemcpyHostToDevice);
  cudaMemcpy(table, &values, 8, cudaMemcpyHostToDevice);
  cudaMemcpyToSymbol(gain, gains, sizeof gains);
  for (int round = 0; round < 2; round++) count_up<<<2, 64>>>(values);
  mirror<<<2, 64, 64 * sizeof(float)>>>(View{1, values, 128}, out, values + 127, 0.5, nullptr);
  follow<<<1, 1>>>(table);
  cudaMemcpy(host.data(), out, 512, cudaMemcpyDeviceToHost);
  printf("%f\n", host[0]);
}
