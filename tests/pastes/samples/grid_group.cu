#include <cooperative_groups.h>

__global__ void groups(int* out, int n) {
    auto grid = cooperative_groups::this_grid();
    if (grid.thread_rank() < n) out[grid.thread_rank()] = 1;
}
