// Stands in for the helper of NVIDIA's samples, which forum posts include and never attach.
#pragma once

#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

inline void warpdiff_check(long code, const char* what, const char* file, int line) {
  if (!code) return;
  fprintf(stderr, "%s:%d: %s failed with code %ld\n", file, line, what, code);
  exit(EXIT_FAILURE);
}

#define checkCudaErrors(call) warpdiff_check(static_cast<long>(call), #call, __FILE__, __LINE__)
#define getLastCudaError(what) warpdiff_check(cudaGetLastError(), what, __FILE__, __LINE__)

#ifndef EXIT_WAIVED
#define EXIT_WAIVED 2
#endif

inline int findCudaDevice(int, const char**) { return 0; }
inline int gpuGetMaxGflopsDeviceId() { return 0; }
