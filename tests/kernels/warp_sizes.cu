// targets: 60 80
#include "harness.h"

__device__ void portable(int* data) {
  int lane = T % warpSize, sum = 1, rank = 1;
  for (int gap = warpSize / 2; gap > 0; gap /= 2) sum += __shfl_down_sync(ALL, sum, gap);
  for (int gap = 1; gap < warpSize; gap *= 2) {
    int lower = __shfl_up_sync(ALL, rank, gap);
    if (lane >= gap) rank += lower;
  }
  CHECK(__shfl_sync(ALL, sum, 0) == warpSize && rank == lane + 1);
  if (warpSize > 1) CHECK(__shfl_down_sync(ALL, T, 1) == (lane == warpSize - 1 ? T : T + 1));
  CHECK(__any_sync(ALL, lane == warpSize - 1) && __shfl_sync(ALL, T, warpSize - 1) == T - lane + warpSize - 1);
  if (warpSize >= 8) CHECK(__shfl_sync(ALL, T, 3, 8) == (T & ~7) + 3);
  data[T] = T;
  __syncwarp();
  CHECK(data[T ^ (warpSize - 1)] == (T ^ (warpSize - 1)));
}

KERNEL(one_lane) {  // block=128 warp=1
  portable(data);
}

KERNEL(sixteen_lanes) {  // block=128 warp=16
  portable(data);
}

KERNEL(sixty_four_lanes) {  // block=128 warp=64
  portable(data);
}

KERNEL(shuffle_assumes_32) {  // warp=16
  data[T] = __shfl_xor_sync(ALL, T, 16);  //~ BadMask
}

KERNEL(syncwarp_assumes_32) {  // warp=8
  data[T] = T + 1;  //~ Race
  __syncwarp();
  fresh[T] = data[31 - T];  //~ Race
}

KERNEL(ballot_in_a_narrow_warp) {  // warp=8
  CHECK(__ballot_sync(ALL, T % 2) == 0xaa && __activemask() == 0xff);
}

KERNEL(ballot_in_a_wide_warp) {  // block=64 warp=64 stop=Unsupported
  data[T] = __ballot_sync(ALL, T % 2);
}

KERNEL(partial_mask_in_a_wide_warp) {  // block=64 warp=64 stop=Unsupported
  if (T < 16) data[T] = __shfl_xor_sync(0xffff, T, 1);
}
