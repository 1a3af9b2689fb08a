// Correct uses of the rest of the runtime. Each prints a value that is known.
#include <cooperative_groups.h>

#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#define CHECK(call) \
  if (cudaError_t code = (call)) fprintf(stderr, "line %d: %s\n", __LINE__, cudaGetErrorString(code)), exit(1)

struct Node {
  int value;
  Node* next;
};

__managed__ int counter = 5;

__global__ void add(int* values, int amount) { values[blockIdx.x * blockDim.x + threadIdx.x] += amount; }
__global__ void walk(Node* node) {
  for (; node; node = node->next) counter += node->value;
}
__global__ void rows(char* base, size_t pitch) { ((int*)(base + blockIdx.x * pitch))[threadIdx.x] += 10 * blockIdx.x + threadIdx.x; }
__global__ void rotate(int* values) {
  int next = values[(blockIdx.x + 1) % gridDim.x];
  cooperative_groups::this_grid().sync();
  values[blockIdx.x] = next;
}
__global__ void much_shared(int* out) {
  extern __shared__ int tile[];
  tile[15000 + threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = tile[15031 - threadIdx.x];
}

int first_of(const int* device) {
  int value;
  CHECK(cudaMemcpy(&value, device, sizeof value, cudaMemcpyDefault));
  return value;
}

int main() {
  Node* list = nullptr;
  for (int i = 1; i <= 4; i++) {
    Node* node;
    CHECK(cudaMallocManaged(&node, sizeof *node));
    *node = {i, list}, list = node;
  }
  walk<<<1, 1>>>(list);
  CHECK(cudaDeviceSynchronize());
  printf("managed %d\n", counter);

  int *pinned, *device;
  cudaStream_t first, second;
  cudaEvent_t done;
  CHECK(cudaMallocHost(&pinned, 256));
  CHECK(cudaStreamCreate(&first));
  CHECK(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
  CHECK(cudaEventCreateWithFlags(&done, cudaEventDisableTiming));
  for (int i = 0; i < 64; i++) pinned[i] = i;
  CHECK(cudaMallocAsync(&device, 256, first));
  CHECK(cudaMemcpyAsync(device, pinned, 256, cudaMemcpyHostToDevice, first));
  add<<<2, 32, 0, first>>>(device, 100);
  CHECK(cudaEventRecord(done, first));
  CHECK(cudaStreamWaitEvent(second, done));
  add<<<2, 32, 0, second>>>(device, 1000);
  CHECK(cudaMemcpyAsync(pinned, device, 256, cudaMemcpyDeviceToHost, second));
  CHECK(cudaLaunchHostFunc(second, [](void* data) { printf("streams %d\n", ((int*)data)[63]); }, pinned));
  while (cudaStreamQuery(second) == cudaErrorNotReady) {}

  cudaGraph_t graph;
  cudaGraphExec_t instance;
  CHECK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
  add<<<2, 32, 0, first>>>(device, 1);
  CHECK(cudaStreamEndCapture(first, &graph));
  CHECK(cudaGraphInstantiateWithFlags(&instance, graph, 0));
  for (int i = 0; i < 3; i++) CHECK(cudaGraphLaunch(instance, first));
  CHECK(cudaStreamSynchronize(first));
  printf("graph %d\n", first_of(device));

  void* arguments[] = {&device};
  CHECK(cudaLaunchCooperativeKernel((void*)rotate, 4, 1, arguments));
  printf("cooperative %d\n", first_of(device));

  CHECK(cudaFuncSetAttribute(much_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 64000));
  cudaLaunchConfig_t configuration = {1, 32, 64000};
  CHECK(cudaLaunchKernelEx(&configuration, much_shared, device));
  printf("shared %d\n", first_of(device));
  CHECK(cudaFreeAsync(device, first));

  char* pitched;
  size_t pitch;
  int table[3][5];
  CHECK(cudaMallocPitch(&pitched, &pitch, sizeof *table, 3));
  CHECK(cudaMemset2D(pitched, pitch, 0, sizeof *table, 3));
  rows<<<3, 5>>>(pitched, pitch);
  CHECK(cudaMemcpy2D(table, sizeof *table, pitched, pitch, sizeof *table, 3, cudaMemcpyDeviceToHost));
  printf("pitched %d\n", table[2][4]);

  std::vector<int> own(1024, 7);
  int* mapped;
  CHECK(cudaHostRegister(own.data(), 4096, cudaHostRegisterMapped));
  CHECK(cudaHostGetDevicePointer(&mapped, own.data(), 0));
  std::thread([&] { add<<<1, 32>>>(mapped, 2), cudaDeviceSynchronize(); }).join();
  printf("registered %d\n", own[31]);
  CHECK(cudaHostUnregister(own.data()));
}
