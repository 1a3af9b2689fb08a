// NVRTC before 12.2 turns `pow(x, 2)` into calls of these, and then lacks them. nvcc of the same age has them.
extern "C" __device__ float __nv_powif(float, int);
extern "C" __device__ double __nv_powi(double, int);
__device__ float powif(float __x, int __n) { return __nv_powif(__x, __n); }
__device__ double powi(double __x, int __n) { return __nv_powi(__x, __n); }
