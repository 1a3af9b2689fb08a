// Kernels that test the emulator; crates/emulator/tests/emulator/kernels.rs runs them.
//
// A file's first line lists its targets. A comment after KERNEL(...) gives the launch, and any way in which it must stop.
// `//~ Kind` marks each line that a checker must name, and no other line may be named. `lockstep:` or `independent:`
// before a word limits it to targets before sm_70, or from it. A kernel with no marks must pass at least one CHECK.
// `forward=only` is for a race that an order of the threads can hide: the forward schedule alone tries a second one.
#pragma once
#include <cassert>

// `data` is 65536 zeros; `fresh` is 4096 elements that nothing has written.
#define KERNEL(name) extern "C" __global__ void name(int* data, int* fresh)

__device__ int checks_passed;
#define CHECK(condition) do { assert(condition); atomicAdd(&checks_passed, 1); } while (0)

#define T ((int)threadIdx.x)
#define B ((int)blockIdx.x)
#define I (B * (int)blockDim.x + T)
#define ALL 0xffffffffu

__device__ inline unsigned shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ inline void wait_for_phase(unsigned barrier, int parity) {
  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again; }" ::"r"(barrier), "r"(parity) : "memory");
}
