// Before 12.2, NVRTC's own versions of these call functions that it lacks. nvcc of the same age calls these two.
extern "C" __device__ float __nv_powif(float, int);
extern "C" __device__ double __nv_powi(double, int);
__device__ __forceinline__ float pow(float __x, int __n) { return __nv_powif(__x, __n); }
__device__ __forceinline__ double pow(double __x, int __n) { return __nv_powi(__x, __n); }
