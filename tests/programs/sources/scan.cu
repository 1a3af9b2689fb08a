// A scan whose input starts and ends inside a 16-byte chunk, over several tiles.
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/scan.h>

#include <cstdio>

int main() {
  const int n = 40003;
  thrust::device_vector<int> values(n, 2);
  thrust::inclusive_scan(values.begin() + 1, values.end() - 1, values.begin() + 1);
  const thrust::host_vector<int> sums = values;
  int wrong = 0;
  for (int at = 1; at < n - 1; at++) wrong += sums[at] != 2 * at;
  printf("%d wrong between %d and %d\n", wrong, sums[0], sums[n - 1]);
}
