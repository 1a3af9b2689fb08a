// The driver API and NVRTC. driver.txt is what this prints on a card.
#include <cuda.h>
#include <nvrtc.h>

#include <cstdio>
#include <cstring>
#include <vector>

#define SHOW(call) printf("%s: %d\n", #call, int(call))
#define SHOW_WITH(call, value) SHOW(call), printf("  %s = %d\n", #value, int(value))

const char* SOURCE = R"(
__device__ int bias = 5;
extern "C" __global__ void axpy(char a, const int* x, int* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i] + bias;
})";
const char* CALLER = R"(extern __device__ int twice(int); extern "C" __global__ void call(int* y) { *y = twice(*y); })";
const char* CALLED = R"(__device__ int twice(int x) { return 2 * x; })";

std::vector<char> compile(const char* source, const char* option, bool as_cubin) {
  nvrtcProgram program;
  nvrtcCreateProgram(&program, source, "source.cu", 0, nullptr, nullptr);
  const char* options[] = {as_cubin ? "-arch=sm_90" : "-arch=compute_90", option};
  SHOW(nvrtcCompileProgram(program, 2, options));
  size_t size;
  as_cubin ? nvrtcGetCUBINSize(program, &size) : nvrtcGetPTXSize(program, &size);
  std::vector<char> code(size);
  as_cubin ? nvrtcGetCUBIN(program, code.data()) : nvrtcGetPTX(program, code.data());
  return code;
}

void print(CUdeviceptr from) {
  int values[8];
  cuMemcpyDtoH(values, from, sizeof values);
  for (int value : values) printf(" %d", value);
  printf("\n");
}

CUdevice device;
CUcontext context;
CUdeviceptr x, y;

void contexts() {
  CUcontext other, popped;
  int count;
  SHOW(cuDeviceGetCount(&count));
  SHOW(cuInit(1));
  SHOW(cuInit(0));
  SHOW(cuDeviceGet(&device, 99));
  SHOW(cuDeviceGet(&device, 0));
  SHOW(cuMemAlloc(&x, 32));
  SHOW(cuCtxPopCurrent(&popped));
  SHOW(cuCtxGetDevice(&device));
  SHOW(cuCtxSynchronize());
  SHOW(cuDevicePrimaryCtxRetain(&context, device));
  SHOW(cuCtxSetCurrent(context));
  SHOW(cuCtxCreate(&other, nullptr, 0, device));
  SHOW_WITH(cuCtxPopCurrent(&popped), popped == other);
  SHOW(cuCtxDestroy(other));
  SHOW_WITH(cuCtxGetCurrent(&popped), popped == context);
}

void memory() {
  int values[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  CUdeviceptr start;
  size_t size;
  unsigned kind;
  SHOW(cuMemAlloc(&x, 0));
  SHOW(cuMemAlloc(&x, sizeof values) + cuMemAlloc(&y, sizeof values));
  SHOW(cuMemcpyHtoD(x, values, sizeof values));
  SHOW(cuMemcpyHtoD(x, values, 1 << 30));
  SHOW(cuMemsetD32(y, 7, 8));
  SHOW(cuMemsetD32(y + 2, 7, 1));
  SHOW(cuMemsetD2D16(y, 16, 1, 2, 2));
  print(y);
  CUDA_MEMCPY2D rows = {};
  rows.srcMemoryType = CU_MEMORYTYPE_HOST, rows.srcHost = values, rows.srcPitch = 8, rows.srcY = 1;
  rows.dstMemoryType = CU_MEMORYTYPE_DEVICE, rows.dstDevice = y, rows.dstPitch = 16, rows.dstXInBytes = 8;
  rows.WidthInBytes = 8, rows.Height = 2;
  SHOW(cuMemcpy2DUnaligned(&rows));
  print(y);
  SHOW_WITH(cuMemGetAddressRange(&start, &size, x + 4), start + size - x);
  SHOW(cuMemGetAddressRange(&start, &size, CUdeviceptr(values)));
  SHOW_WITH(cuPointerGetAttribute(&kind, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, x), kind);
  SHOW(cuPointerGetAttribute(&kind, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CUdeviceptr(values)));
  SHOW(cuMemFree(x + 4));
  SHOW(cuMemsetD8(y, 0, sizeof values));
}

void launches(bool as_cubin) {
  CUmodule module;
  CUfunction axpy;
  CUdeviceptr bias;
  size_t offset, size;
  SHOW(cuModuleLoadData(&module, compile(SOURCE, "--fmad=false", as_cubin).data()));
  SHOW(cuModuleGetFunction(&axpy, module, "missing"));
  SHOW(cuModuleGetGlobal(&bias, &size, module, "missing"));
  SHOW(cuModuleGetFunction(&axpy, module, "axpy"));
  SHOW_WITH(cuFuncGetParamInfo(axpy, 3, &offset, &size), 100 * offset + size);
  SHOW(cuFuncGetParamInfo(axpy, 4, &offset, &size));
  struct { char a; CUdeviceptr x, y; int n; } packed = {2, x, y, 7};
  void* each[] = {&packed.a, &packed.x, &packed.y, &packed.n};
  SHOW(cuLaunchKernel(axpy, 2, 1, 1, 4, 1, 1, 0, 0, each, nullptr));
  SHOW_WITH(cuModuleGetGlobal(&bias, &size, module, "bias"), size);
  SHOW(cuMemsetD32(bias, 100, 1));
  size = 28;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_END};
  SHOW(cuLaunchKernel(axpy, 1, 1, 1, 2, 1, 1, 0, 0, nullptr, extra));
  SHOW(cuLaunchKernel(axpy, 1, 1, 1, 2048, 1, 1, 0, 0, each, nullptr));
  SHOW(cuLaunchKernel(axpy, 0, 1, 1, 1, 1, 1, 0, 0, each, nullptr));
  SHOW(cuLaunchKernel(axpy, 1, 1, 1, 1, 1, 1, 1 << 16, 0, each, nullptr));
  print(y);
  SHOW(cuModuleUnload(module));
}

void linking() {
  CUlinkState link;
  CUlibrary library;
  CUkernel call;
  CUmodule module;
  void* image;
  size_t size;
  SHOW(cuModuleLoad(&module, "no such file"));
  SHOW(cuModuleLoadData(&module, "this is no module at all"));
  SHOW(cuLinkCreate(0, nullptr, nullptr, &link));
  for (const char* source : {CALLER, CALLED}) {
    std::vector<char> ptx = compile(source, "-rdc=true", false);
    SHOW(cuLinkAddData(link, CU_JIT_INPUT_PTX, ptx.data(), ptx.size(), "unit", 0, nullptr, nullptr));
  }
  SHOW(cuLinkComplete(link, &image, &size));
  SHOW(cuLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0));
  SHOW(cuLibraryGetKernel(&call, library, "call"));
  CUstream stream;
  SHOW(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
  CUlaunchConfig configuration = {1, 1, 1, 1, 1, 1, 0, stream};
  void* each[] = {&y};
  SHOW(cuLaunchKernelEx(&configuration, CUfunction(call), each, nullptr));
  print(y);
  SHOW(cuLinkDestroy(link));
}

int main() {
  contexts();
  memory();
  launches(false);
  launches(true);
  linking();
}
