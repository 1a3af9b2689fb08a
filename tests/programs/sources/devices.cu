// Case N is run with the argument 2N, and mended with 2N + 1. The two lines of a race are marked with its case.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>

__constant__ int step = 1;
__managed__ int total;
__global__ void set(int* to, int value) { *to = value; }
__global__ void add(int* to, const int* from) { *to += *from * step; }
__global__ void choose(cudaGraphConditionalHandle handle) { cudaGraphSetConditional(handle, 1); }

cudaKernelNodeParams* node(void* kernel, void** arguments) {
  static cudaKernelNodeParams it;
  return &(it = {kernel, 1, 1, 0, arguments});
}

void launch(cudaGraph_t graph) {
  cudaGraphExec_t instance;
  cudaGraphInstantiate(&instance, graph);
  cudaGraphLaunch(instance, 0);
}

int main(int, char** argv) {
  int which = atoi(argv[1]) / 2, mended = atoi(argv[1]) % 2, count, seven = 7, *first, *second, *pooled;
  cudaGraph_t graph, child;
  cudaGraphNode_t one, other;
  cudaEvent_t done;
  cudaStream_t stream;
  cudaMalloc(&first, sizeof(int));
  cudaMemset(first, 0, sizeof(int));
  cudaGraphCreate(&graph, 0), cudaGraphCreate(&child, 0);
  cudaEventCreate(&done), cudaStreamCreate(&stream);
  cudaDeviceSynchronize();
  void *to_first[] = {&first, &seven}, *on_first[] = {&first, &first};
  switch (which) {
    case 0:  // No edge, to a child.
      cudaGraphAddKernelNode(&one, graph, nullptr, 0, node((void*)set, to_first));  // 0
      cudaGraphAddMemcpyNode1D(&other, child, nullptr, 0, &total, first, sizeof(int), cudaMemcpyDefault);  // 0
      cudaGraphAddChildGraphNode(&other, graph, &one, mended, child);
      launch(graph);
      break;
    case 1: {  // No edge, to a conditional node.
      cudaGraphNodeParams branch = {cudaGraphNodeTypeConditional};
      cudaGraphConditionalHandleCreate(&branch.conditional.handle, graph);
      void *handle[] = {&branch.conditional.handle}, *place = &total, *to_total[] = {&place, &seven};
      branch.conditional.size = 1;
      cudaGraphAddKernelNode(&one, graph, nullptr, 0, node((void*)choose, handle));  // 1
      cudaGraphAddNode(&other, graph, &one, nullptr, mended, &branch);  // 1
      cudaGraphAddKernelNode(&one, branch.conditional.phGraph_out[0], nullptr, 0, node((void*)set, to_total));
      launch(graph);
      break;
    }
    case 2:  // Each device has its own default stream.
      set<<<1, 1>>>(first, 7);  // 2
      cudaEventRecord(done);
      cudaSetDevice(1), cudaDeviceEnablePeerAccess(0, 0);
      if (mended) cudaStreamWaitEvent(0, done);
      add<<<1, 1>>>(&total, first);  // 2
      break;
    case 3:  // cudaDeviceSynchronize waits for one device.
      cudaSetDevice(1);
      set<<<1, 1>>>(&total, 7);  // 3
      cudaSetDevice(mended), cudaDeviceSynchronize();
      seven = total;  // 3
      cudaSetDevice(1);
      break;
    case 4:  // Only the synchronous copy between peers waits for both devices.
      cudaSetDevice(1), cudaMalloc(&second, sizeof(int));
      set<<<1, 1>>>(second, 7);  // 4
      cudaSetDevice(0);
      if (mended) cudaMemcpyPeer(first, 0, second, 1, sizeof(int));
      else cudaMemcpyPeerAsync(first, 0, second, 1, sizeof(int), stream);  // 4
      add<<<1, 1>>>(&total, first);
      break;
    case 5:  // Peer access has a direction.
      set<<<1, 1>>>(first, 7), cudaDeviceSynchronize();
      cudaSetDevice(mended), cudaDeviceEnablePeerAccess(!mended, 0);
      cudaSetDevice(1), add<<<1, 1>>>(&total, first);
      break;
    case 6: {  // And it does not cover a pool.
      cudaMemPool_t pool;
      cudaMemAccessDesc access = {{cudaMemLocationTypeDevice, 1}, cudaMemAccessFlagsProtReadWrite};
      cudaMallocAsync(&pooled, sizeof(int), 0);
      set<<<1, 1>>>(pooled, 7), cudaDeviceSynchronize();
      cudaDeviceGetMemPool(&pool, 0), cudaMemPoolSetAccess(pool, &access, mended);
      cudaSetDevice(1), cudaDeviceEnablePeerAccess(0, 0), add<<<1, 1>>>(&total, pooled);
      break;
    }
    case 7: {  // A mapping gives no access.
      CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
      CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
      CUmemGenericAllocationHandle physical;
      CUdeviceptr range;
      cuMemCreate(&physical, 2 << 20, &properties, 0);
      cuMemAddressReserve(&range, 2 << 20, 0, 0, 0), cuMemMap(range, 2 << 20, 0, physical, 0);
      if (mended) cuMemSetAccess(range, 2 << 20, &access, 1);
      set<<<1, 1>>>((int*)range, 7), add<<<1, 1>>>(&total, (int*)range);
      break;
    }
    case 8: {  // Registered memory has bounds and a name.
      int* own = static_cast<int*>(aligned_alloc(4096, 4096));
      own[0] = own[1] = 7;
      cudaHostRegister((void*)own, (1 + mended) * sizeof(int), 0);
      add<<<1, 1>>>(&total, own + 1);
      break;
    }
    case 9:  // Each device has its own variables, but for the managed ones.
      cudaMemcpyToSymbol(step, &seven, sizeof seven);
      cudaSetDevice(3), cudaMalloc(&second, sizeof(int)), set<<<1, 1>>>(second, 1);
      if (mended) cudaMemcpyToSymbol(step, &seven, sizeof seven);
      add<<<1, 1>>>(&total, second);
      break;
    case 10:  // An event is recorded in its own device's streams.
      cudaSetDevice(1), set<<<1, 1>>>(&total, 7);
      if (cudaEventRecord(done, mended ? stream : 0) != cudaSuccess) return 1;
      break;
    case 11:  // It uses every device that there is, or only asks about them.
      cudaGetDeviceCount(&count);
      for (int device = count; device--;) {
        printf("device %d\n", device), cudaSetDevice(device);
        if (!mended || device == 0) set<<<1, 1>>>(&total, 7), cudaDeviceSynchronize();
      }
      break;
    case 12:  // The emulator ends it early, after it has asked for a second device.
      cudaSetDevice(1), cudaIpcCloseMemHandle(first);
  }
  cudaDeviceSynchronize();
  printf("%d\n", total * seven / 7);
}
