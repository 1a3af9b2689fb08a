// Thrust's algorithms that take liberties, given the caller's own functors. The argument picks a mistake of the caller's.
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/remove.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/set_operations.h>
#include <thrust/unique.h>

#include <cstdio>
#include <cstdlib>

struct IsOdd {
  __host__ __device__ bool operator()(int i) const { return i % 2 == 1; }
};

struct SameHundred {
  __host__ __device__ bool operator()(int a, int b) const { return a / 100 == b / 100; }
};

struct Same {
  __host__ __device__ bool operator()(int a, int b) const { return a == b; }
};

struct TakeNext {
  __device__ void operator()(int& item) const { item = (&item)[1]; }
};

int main(int, char** argv) {
  const int n = 10000, bug = atoi(argv[1]);
  thrust::device_vector<int> all(n), even(n), out(n);
  thrust::sequence(all.begin(), all.end());
  thrust::sequence(even.begin(), even.end());
  if (bug == 1) thrust::inclusive_scan(all.begin(), all.end() - 1, all.begin() + 1);
  if (bug == 2) thrust::for_each(all.begin(), all.end() - 1, TakeNext());
  if (bug == 3) {
    int* unset;
    cudaMalloc(&unset, n * sizeof(int));
    thrust::remove_if(thrust::device, unset, unset + n, IsOdd());
  }
  if (bug != 0) return 0;

  auto end = thrust::remove_if(even.begin(), even.end(), IsOdd());
  printf("even %d\n", int(end - even.begin()));
  printf("distinct %d\n", int(thrust::unique(all.begin(), all.end(), Same()) - all.begin()));
  printf("both %d\n", int(thrust::set_intersection(all.begin(), all.end(), even.begin(), end, out.begin()) - out.begin()));
  thrust::inclusive_scan_by_key(all.begin(), all.end(), all.begin(), out.begin(), SameHundred());
  printf("last hundred %d\n", int(out[n - 1]));
}
