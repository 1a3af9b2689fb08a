// targets: 60 86
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_exchange.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include "harness.h"

struct Best {
  double value;
  char index;
};

KERNEL(structures_reduced_over_part_of_a_warp) {  // block=80
  using Reduce = cub::BlockReduce<Best, 80>;
  __shared__ Reduce::TempStorage room;
  Best own;
  own.value = T * 37 % 80, own.index = T;
  Best best = Reduce(room).Reduce(own, [](Best a, Best b) { return a.value > b.value ? a : b; });
  if (T == 0) CHECK(best.value == 79 && best.index == 67);
}

KERNEL(logical_warps) {  // block=64
  using Odd = cub::WarpReduce<float, 7>;
  using Segments = cub::WarpReduce<int>;
  using Scan = cub::WarpScan<long long, 16>;
  __shared__ Odd::TempStorage odd[2];
  __shared__ Segments::TempStorage segments[2];
  __shared__ Scan::TempStorage scan[4];
  if (T % 32 < 7) {
    float sum = Odd(odd[T / 32]).Sum(2.0f);
    if (T % 32 == 0) CHECK(sum == 14);
  }
  int length = Segments(segments[T / 32]).HeadSegmentedSum(1, T % 32 % 5 == 0);
  if (T % 32 % 5 == 0) CHECK(length == (T % 32 == 30 ? 2 : 5));
  long long before, total;
  Scan(scan[T / 16]).ExclusiveSum(1ll << 33, before, total);
  CHECK(before >> 33 == T % 16 && total >> 33 == 16);
}

KERNEL(scan_with_a_running_prefix) {  // block=96
  using Scan = cub::BlockScan<float, 96, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage room;
  float running = 0, before;
  auto carry = [&](float total) { return (running += total) - total; };
  for (int tile = 0; tile < 3; tile++) {
    Scan(room).ExclusiveSum(1.0f, before, carry);
    __syncthreads();
    CHECK(before == 96 * tile + T);
  }
}

KERNEL(sorts_pairs_and_stores_some) {  // block=64
  using Sort = cub::BlockRadixSort<float, 64, 2, short>;
  using Store = cub::BlockStore<float, 64, 2, cub::BLOCK_STORE_TRANSPOSE>;
  __shared__ union { Sort::TempStorage sort; Store::TempStorage store; } room;
  float keys[2] = {T * 37 % 64 - 9.0f, 100.0f + T};
  short values[2] = {short(T * 37 % 64), short(109 + T)};
  Sort(room.sort).SortDescending(keys, values);
  CHECK(keys[0] + 9 == values[0]);
  __syncthreads();
  Store(room.store).Store((float*)fresh, keys, 100);
  __syncthreads();
  CHECK(((float*)fresh)[T] == 163 - T);
}

KERNEL(merge_sort_of_a_partial_tile) {  // block=64
  using Sort = cub::BlockMergeSort<int, 64, 3>;
  __shared__ Sort::TempStorage room;
  int keys[3];
  for (int at = 0; at < 3; at++) keys[at] = 3 * T + at < 100 ? (3 * T + at) * 37 % 100 : 1000;
  Sort(room).Sort(keys, [](int a, int b) { return a < b; }, 100, 1000);
  if (T < 33) CHECK(keys[2] == 3 * T + 2);
}

KERNEL(histogram_by_sorting) {  // block=64
  using Histogram = cub::BlockHistogram<unsigned char, 64, 2, 16>;
  __shared__ Histogram::TempStorage room;
  __shared__ unsigned bins[16];
  unsigned char samples[2] = {(unsigned char)(T % 16), 3};
  Histogram(room).Histogram(samples, bins);
  __syncthreads();
  CHECK(bins[T % 16] == (T % 16 == 3 ? 68 : 4));
}

KERNEL(exchange_without_a_barrier_before_the_next) {  // block=64
  using Exchange = cub::BlockExchange<int, 64, 2>;
  __shared__ Exchange::TempStorage room;
  int items[2] = {T, T + 64};
  Exchange(room).StripedToBlocked(items, items);  //~ Race
  Exchange(room).StripedToBlocked(items, items);  //~ Race
  data[T] = items[0] + items[1];
}
