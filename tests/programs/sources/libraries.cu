// Thrust's and CUB's device-wide algorithms, all used correctly.
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/transform.h>
#include <thrust/unique.h>

#include <cstdio>
#include <cub/cub.cuh>

int main() {
  const int n = 10000;
  thrust::device_vector<int> keys(n), values(n), out(n);
  thrust::sequence(values.begin(), values.end());
  thrust::transform(values.begin(), values.end(), keys.begin(), [] __host__ __device__(int i) { return i * 7919 % 101; });
  printf("sum %d\n", thrust::reduce(keys.begin(), keys.end()));
  thrust::inclusive_scan(keys.begin(), keys.end(), out.begin());
  printf("scan %d\n", int(out[n - 1]));
  auto odd = [] __host__ __device__(int i) { return i % 2 == 1; };
  printf("odd %d\n", int(thrust::copy_if(keys.begin(), keys.end(), out.begin(), odd) - out.begin()));

  int *in = thrust::raw_pointer_cast(keys.data()), *result = thrust::raw_pointer_cast(out.data());
  void* storage;
  size_t bytes = 0;
  cub::DeviceHistogram::HistogramEven(nullptr, bytes, in, result, 11, 0, 100, n);
  cudaMalloc(&storage, bytes);
  cub::DeviceHistogram::HistogramEven(storage, bytes, in, result, 11, 0, 100, n);
  printf("bin %d\n", int(out[3]));

  thrust::stable_sort_by_key(keys.begin(), keys.end(), values.begin());
  printf("sorted %d\n", int(values[n / 2]));
  printf("unique %d\n", int(thrust::unique(keys.begin(), keys.end()) - keys.begin()));
  thrust::sort(values.begin(), values.end(), [] __host__ __device__(int a, int b) { return a > b; });
  printf("largest %d\n", int(values[0]));
}
