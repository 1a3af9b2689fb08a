// Attributes, pools, advice, copies and virtual memory, used rightly and wrongly. `runtime.txt` is what a card prints.
#include <cuda.h>

#include <cstdio>
#include <cstring>
#include <initializer_list>

#define TRY(call) printf("%s = %d\n", #call, int(call)), cudaGetLastError()
#define SHOW(value) printf("%s is %lld\n", #value, (long long)(value))

__global__ void add(int* to, char, double value) { to[threadIdx.x] += value; }

const size_t MIB = 1 << 20;
const cudaMemLocation DEVICE = {cudaMemLocationTypeDevice, 0}, HOST = {cudaMemLocationTypeHost, 0};
const cudaMemLocation NOWHERE = {cudaMemLocationTypeDevice, 99};
int *data, number;
size_t size;
cudaStream_t stream;

int first_of(const void* address) {
  int value = -1;
  cudaDeviceSynchronize();
  cudaMemcpy(&value, address, sizeof value, cudaMemcpyDefault);
  return value;
}

void devices() {
  // Those that every card of this target has alike.
  for (int attribute : {1, 8, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 42, 43, 45, 46, 47, 48, 49, 52, 53, 54, 55, 56, 57, 58, 59, 60,
                        61, 62, 63, 64, 65, 66, 67, 68, 69, 70, 71, 72, 73, 74, 77, 81, 97, 106, 109, 111, 115, 120, 126, 0, 500})
    number = -1, printf("%d: %d", attribute, cudaDeviceGetAttribute(&number, cudaDeviceAttr(attribute), 0)), printf(" %d\n", number);
  cudaGetLastError();
  cudaDeviceProp card;
  cudaGetDeviceProperties(&card, 0);
  SHOW(card.maxTexture3D[2]), SHOW(card.maxSurface2DLayered[2]), SHOW(card.surfaceAlignment), SHOW(card.accessPolicyMaxWindowSize);
  char bus[32];
  TRY(cudaDeviceGetPCIBusId(bus, sizeof bus, 0)), SHOW(strlen(bus));
  TRY(cudaDeviceGetByPCIBusId(&number, bus)), SHOW(number);
  TRY(cudaDeviceGetByPCIBusId(&number, "nonsense"));
  TRY(cudaDeviceCanAccessPeer(&number, 0, 0)), SHOW(number);
  TRY(cudaDeviceCanAccessPeer(&number, 0, 99));
  TRY(cudaDeviceEnablePeerAccess(0, 0));
  TRY(cudaDeviceDisablePeerAccess(0));
  TRY(cudaDeviceEnablePeerAccess(99, 0));
  TRY(cudaDeviceDisablePeerAccess(99));
  TRY(cudaDeviceGetP2PAttribute(&number, cudaDevP2PAttrAccessSupported, 0, 99));
  TRY(cudaInitDevice(0, 0, 0));
  TRY(cudaInitDevice(99, 0, 0));
  TRY(cudaSetValidDevices(&(number = 0), 1));
  unsigned flags;
  TRY(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync)), TRY(cudaGetDeviceFlags(&flags)), SHOW(flags);
  TRY(cudaSetDeviceFlags(1 << 20));
  cudaFuncCache cache;
  TRY(cudaDeviceSetCacheConfig(cudaFuncCachePreferL1)), TRY(cudaDeviceGetCacheConfig(&cache)), SHOW(cache);
  TRY(cudaDeviceSetCacheConfig(cudaFuncCache(9))), cudaDeviceSetCacheConfig(cudaFuncCachePreferNone);
  cudaSharedMemConfig banks;
  TRY(cudaDeviceSetSharedMemConfig(cudaSharedMemBankSizeEightByte)), TRY(cudaDeviceGetSharedMemConfig(&banks)), SHOW(banks);
  TRY(cudaCtxResetPersistingL2Cache());
  cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  TRY(cudaDeviceGetTexture1DLinearMaxWidth(&size, &format, 0)), SHOW(size >= 1 << 27);
  for (int code : {34, 35, 46, 100, 200, 217, 402, 500, 702, 704, 705, 910})
    printf("%s: %s\n", cudaGetErrorName(cudaError_t(code)), cudaGetErrorString(cudaError_t(code)));
}

void kernels() {
  const char* name;
  size_t offset;
  cudaFuncAttributes facts;
  cudaKernel_t handle;
  TRY(cudaFuncGetName(&name, (void*)add)), puts(name);
  TRY(cudaFuncGetParamInfo((void*)add, 2, &offset, &size)), SHOW(offset), SHOW(size);
  TRY(cudaFuncGetParamInfo((void*)add, 3, &offset, &size));
  TRY(cudaFuncSetAttribute(add, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
  TRY(cudaFuncSetAttribute(add, cudaFuncAttributePreferredSharedMemoryCarveout, 50));
  TRY(cudaFuncSetAttribute(add, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  TRY(cudaFuncSetAttribute(add, cudaFuncAttribute(3), 1));
  TRY(cudaFuncGetAttributes(&facts, add)), SHOW(facts.preferredShmemCarveout), SHOW(facts.nonPortableClusterSizeAllowed);
  TRY(cudaFuncSetAttribute(add, cudaFuncAttributePreferredSharedMemoryCarveout, -1));
  TRY(cudaFuncSetSharedMemConfig((void*)add, cudaSharedMemBankSizeFourByte));
  for (int blocks : {1, 4, 5, 7, 8, 9, 0})
    size = 0, TRY(cudaOccupancyAvailableDynamicSMemPerBlock(&size, add, blocks, 256)), SHOW(size);
  int grid;
  TRY(cudaOccupancyMaxPotentialBlockSize(&grid, &number, add)), SHOW(number);
  cudaLaunchConfig_t configuration = {16, 32};
  TRY(cudaOccupancyMaxPotentialClusterSize(&number, add, &configuration)), SHOW(number);
  TRY(cudaFuncSetAttribute(add, cudaFuncAttributeNonPortableClusterSizeAllowed, 0));
  TRY(cudaOccupancyMaxPotentialClusterSize(&number, add, &configuration)), SHOW(number);
  TRY(cudaGetKernel(&handle, add));
  char unused = 0;
  double value = 3;
  void* arguments[] = {&data, &unused, &value};
  TRY(cudaLaunchKernel((void*)handle, 1, 1, arguments)), SHOW(first_of(data));
  cudaLaunchAttribute completion = {cudaLaunchAttributeLaunchCompletionEvent};
  cudaEventCreateWithFlags(&completion.val.launchCompletionEvent.event, cudaEventDisableTiming);
  configuration = {1, 1, 0, stream, &completion, 1};
  TRY(cudaLaunchKernelEx(&configuration, add, data, 0, 1.0)), SHOW(first_of(data));
}

void streams() {
  cudaStream_t urgent;
  unsigned long long ids[2];
  cudaStreamAttrValue value = {};
  TRY(cudaStreamCreateWithPriority(&urgent, cudaStreamNonBlocking, -100)), TRY(cudaStreamGetPriority(urgent, &number)), SHOW(number);
  TRY(cudaStreamGetDevice(urgent, &number)), SHOW(number);
  TRY(cudaStreamGetId(stream, ids)), TRY(cudaStreamGetId(urgent, ids + 1)), SHOW(ids[0] != ids[1]);
  for (int attribute = 0; attribute < 16; attribute++) {
    value = {}, printf("%d: %d", attribute, cudaStreamGetAttribute(urgent, cudaStreamAttrID(attribute), &value));
    printf(" %d %d\n", value.priority, cudaStreamSetAttribute(urgent, cudaStreamAttrID(attribute), &value));
  }
  value.accessPolicyWindow = {data, 64, 0.5f, cudaAccessPropertyPersisting, cudaAccessPropertyStreaming};
  TRY(cudaStreamSetAttribute(urgent, cudaStreamAttributeAccessPolicyWindow, &value));
  TRY(cudaStreamCopyAttributes(stream, urgent));
  value = {}, TRY(cudaStreamGetAttribute(stream, cudaStreamAttributeAccessPolicyWindow, &value)), SHOW(value.accessPolicyWindow.num_bytes);
  TRY(cudaStreamGetPriority(stream, &number)), SHOW(number);
  value.accessPolicyWindow.hitRatio = 2, TRY(cudaStreamSetAttribute(stream, cudaStreamAttributeAccessPolicyWindow, &value));
  value.accessPolicyWindow = {data, 1 << 30, 1}, TRY(cudaStreamSetAttribute(stream, cudaStreamAttributeAccessPolicyWindow, &value));
  value.accessPolicyWindow = {data, 64, 1, cudaAccessPropertyNormal, cudaAccessPropertyPersisting};
  TRY(cudaStreamSetAttribute(stream, cudaStreamAttributeAccessPolicyWindow, &value));
  value.priority = -1, TRY(cudaStreamSetAttribute(stream, cudaStreamAttributePriority, &value));
  TRY(cudaStreamGetPriority(stream, &number)), SHOW(number);
  value.priority = 9, TRY(cudaStreamSetAttribute(stream, cudaStreamAttributeSynchronizationPolicy, &value));
}

void show_pool(cudaMemPool_t pool) {
  for (int attribute = 1; attribute <= 8; attribute++) {
    unsigned long long value = 0;
    cudaMemPoolGetAttribute(pool, cudaMemPoolAttr(attribute), &value), printf("%llu ", value);
  }
  puts(".");
}

void pools() {
  cudaMemPool_t usual, pool, current;
  cudaMemPoolProps properties = {};
  unsigned long long value;
  void *small, *large;
  TRY(cudaDeviceGetDefaultMemPool(&usual, 99));
  TRY(cudaDeviceGetDefaultMemPool(&usual, 0)), show_pool(usual);
  TRY(cudaMemPoolDestroy(usual));
  TRY(cudaMemPoolCreate(&pool, &properties));
  properties.allocType = cudaMemAllocationTypePinned, properties.location = NOWHERE, TRY(cudaMemPoolCreate(&pool, &properties));
  properties.location = DEVICE, TRY(cudaMemPoolCreate(&pool, &properties));
  TRY(cudaMallocFromPoolAsync(&small, 1000, pool, stream)), show_pool(pool);
  TRY(cudaMallocFromPoolAsync(&large, 40 * MIB, pool, stream)), show_pool(pool);
  TRY(cudaFreeAsync(large, stream)), show_pool(pool);
  cudaStreamSynchronize(stream), show_pool(pool);
  TRY(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &(value = ~0ull)));
  TRY(cudaMemPoolSetAttribute(pool, cudaMemPoolReuseAllowOpportunistic, &(number = 0)));
  TRY(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &(value = 0)));
  TRY(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &(value = 1)));
  TRY(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &(value = 0)));
  TRY(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &(value = 0))), show_pool(pool);
  TRY(cudaMemPoolGetAttribute(pool, cudaMemPoolAttr(99), &value));
  TRY(cudaFreeAsync(small, stream)), cudaDeviceSynchronize(), show_pool(pool);
  TRY(cudaMemPoolTrimTo(pool, 0)), show_pool(pool);
  TRY(cudaDeviceSetMemPool(0, pool)), TRY(cudaDeviceGetMemPool(&current, 0)), SHOW(current == pool);
  TRY(cudaMallocAsync(&small, 64, stream)), show_pool(pool);
  cudaMemAccessFlags access;
  cudaMemLocation where = DEVICE;
  cudaMemAccessDesc grant = {DEVICE, cudaMemAccessFlagsProtReadWrite};
  TRY(cudaMemPoolGetAccess(&access, pool, &where)), SHOW(access);
  TRY(cudaMemPoolSetAccess(pool, &grant, 1));
  grant.flags = cudaMemAccessFlagsProtNone, TRY(cudaMemPoolSetAccess(pool, &grant, 1));
  TRY(cudaMemPoolDestroy(pool)), TRY(cudaDeviceGetMemPool(&current, 0)), SHOW(current == usual);
  TRY(cudaMemsetAsync(small, 1, 64, stream)), SHOW(first_of(small)), TRY(cudaFreeAsync(small, stream));
  TRY(cudaMallocFromPoolAsync(&small, 64, nullptr, stream));
  TRY(cudaMemGetDefaultMemPool(&current, &where, cudaMemAllocationTypePinned)), SHOW(current == usual);
  properties.maxSize = 32 * MIB, TRY(cudaMemPoolCreate(&pool, &properties));
  TRY(cudaMallocFromPoolAsync(&large, 40 * MIB, pool, stream));
}

void show_range(const void* start, size_t bytes) {
  for (int attribute : {1, 2, 3, 4, 5, 7})
    number = 77, cudaMemRangeGetAttribute(&number, 4, cudaMemRangeAttribute(attribute), start, bytes), printf("%d ", number);
  puts(".");
}

void advice() {
  char *managed, *pinned, pageable[64];
  const size_t PAGES = 64 << 10;
  cudaMallocManaged(&managed, 2 * PAGES), cudaHostAlloc(&pinned, 64, cudaHostAllocPortable);
  show_range(managed, PAGES);
  TRY(cudaMemAdvise(managed, PAGES, cudaMemAdviseSetReadMostly, DEVICE));
  TRY(cudaMemAdvise(managed, 2 * PAGES, cudaMemAdviseSetPreferredLocation, HOST));
  TRY(cudaMemAdvise(managed, PAGES, cudaMemAdviseSetAccessedBy, DEVICE));
  TRY(cudaMemPrefetchAsync(managed, PAGES, DEVICE, 0, stream)), cudaStreamSynchronize(stream);
  show_range(managed, PAGES), show_range(managed, 2 * PAGES);
  TRY(cudaMemAdvise(managed, PAGES, cudaMemAdviseUnsetReadMostly, NOWHERE));
  TRY(cudaMemAdvise(managed, PAGES, cudaMemAdviseUnsetAccessedBy, DEVICE));
  TRY(cudaMemAdvise(managed, PAGES, cudaMemAdviseUnsetPreferredLocation, DEVICE));
  TRY(cudaMemPrefetchAsync(managed, PAGES, HOST, 0, stream)), cudaStreamSynchronize(stream), show_range(managed, PAGES);
  TRY(cudaMemAdvise(managed, PAGES, cudaMemoryAdvise(9), DEVICE));
  TRY(cudaMemAdvise(managed, 0, cudaMemAdviseSetReadMostly, DEVICE));
  TRY(cudaMemAdvise(managed, 64 * MIB, cudaMemAdviseSetReadMostly, DEVICE));
  TRY(cudaMemAdvise(managed, PAGES, cudaMemAdviseSetPreferredLocation, NOWHERE));
  TRY(cudaMemAdvise(data, 64, cudaMemAdviseSetReadMostly, DEVICE));
  TRY(cudaMemPrefetchAsync(managed, 0, DEVICE, 0, stream));
  TRY(cudaMemPrefetchAsync(managed, 2 * PAGES + 4, DEVICE, 0, stream));
  TRY(cudaMemPrefetchAsync(managed, 64 * MIB, DEVICE, 0, stream));
  TRY(cudaMemPrefetchAsync(managed, PAGES, NOWHERE, 0, stream));
  TRY(cudaMemPrefetchAsync(managed, PAGES, cudaMemLocation{}, 0, stream));
  TRY(cudaMemPrefetchAsync(managed, PAGES, DEVICE, 1, stream));
  TRY(cudaMemPrefetchAsync(data, 64, DEVICE, 0, stream));
  TRY(cudaMemPrefetchAsync(pinned, 64, DEVICE, 0, stream));
  TRY(cudaMemPrefetchAsync(nullptr, 64, DEVICE, 0, stream));
  char* small;
  cudaMallocManaged(&small, 100);
  TRY(cudaMemPrefetchAsync(small, 104, DEVICE, 0, stream));
  TRY(cudaMemAdvise(small, 104, cudaMemAdviseSetReadMostly, DEVICE));
  TRY(cudaMemRangeGetAttribute(&number, 8, cudaMemRangeAttributeReadMostly, managed, PAGES));
  TRY(cudaMemRangeGetAttribute(&number, 4, cudaMemRangeAttributeReadMostly, data, 64));
  TRY(cudaStreamAttachMemAsync(stream, managed, 0, cudaMemAttachSingle));
  TRY(cudaStreamAttachMemAsync(stream, data, 0, cudaMemAttachSingle));
  TRY(cudaStreamAttachMemAsync(stream, managed, 64, cudaMemAttachGlobal));
  TRY(cudaStreamAttachMemAsync(0, managed, 0, cudaMemAttachSingle));
  unsigned flags;
  TRY(cudaHostGetFlags(&flags, pinned)), SHOW(flags);
  TRY(cudaHostGetFlags(&flags, pageable));
  TRY(cudaHostAlloc(&pinned, 64, 64));
  TRY(cudaMallocManaged(&managed, 64, 0));
}

void copies() {
  int values[16], *other;
  for (int at = 0; at < 16; at++) values[at] = 100 + at;
  cudaMalloc(&other, 64), cudaMemcpy(data, values, 64, cudaMemcpyHostToDevice);
  cudaMemcpy3DPeerParms box = {};
  box.srcPtr = {data, 16, 16, 2}, box.dstPtr = {other, 8, 8, 2}, box.srcPos = {4, 1, 0}, box.extent = {8, 1, 2};
  TRY(cudaMemcpy3DPeer(&box)), SHOW(first_of(other)), SHOW(first_of(other + 4));
  box.dstDevice = 99, TRY(cudaMemcpy3DPeerAsync(&box, stream));
  cudaMemcpy3DParms plain = {};
  plain.srcPtr = box.srcPtr, plain.dstPtr = box.dstPtr, plain.kind = cudaMemcpyDeviceToDevice;
  plain.extent = {8, 2, 0}, TRY(cudaMemcpy3D(&plain));
  plain.extent = {12, 2, 1}, TRY(cudaMemcpy3D(&plain));
  plain.extent = {8, 3, 2}, TRY(cudaMemcpy3D(&plain));
  plain.extent = {8, 3, 1}, TRY(cudaMemcpy3D(&plain));
  plain.extent = {8, 2, 1}, plain.srcPos = {12, 0, 0}, TRY(cudaMemcpy3D(&plain));
  plain.srcPos = {}, plain.extent = {12, 1, 1}, TRY(cudaMemcpy3D(&plain));
  plain.extent = {8, 1, 1}, plain.srcPos = {0, 2, 0}, TRY(cudaMemcpy3D(&plain));
  plain.extent = {8, 1, 1}, plain.srcPos = {16, 0, 0}, TRY(cudaMemcpy3D(&plain));
  plain.srcPos = {}, plain.srcPtr.ysize = plain.dstPtr.ysize = 0, plain.extent = {8, 2, 1}, TRY(cudaMemcpy3D(&plain));
  plain.extent = {8, 2, 2}, TRY(cudaMemcpy3D(&plain));
  plain.srcPtr.pitch = plain.dstPtr.pitch = 0, plain.extent = {8, 1, 1}, TRY(cudaMemcpy3D(&plain));
  plain.dstPtr = box.dstPtr, plain.srcPtr = {values, 16, 16, 1}, plain.kind = cudaMemcpyHostToDevice;
  plain.extent = {8, 2, 1}, TRY(cudaMemcpy3D(&plain));
  plain.srcPtr = {}, TRY(cudaMemcpy3D(&plain));
  TRY(cudaMemcpy2D(other, 8, data, 16, 12, 1, cudaMemcpyDeviceToDevice));
  TRY(cudaMemcpy2D(other, 0, data, 0, 12, 1, cudaMemcpyDeviceToDevice));
  TRY(cudaMemcpy2D(other, 16, values, 8, 12, 1, cudaMemcpyHostToDevice));
  TRY(cudaMemcpy2DAsync(other, 8, values, 16, 12, 1, cudaMemcpyHostToDevice, stream));
  TRY(cudaMemset2D(other, 8, 0, 12, 1));
  TRY(cudaMemcpyPeer(other, 0, data + 3, 0, 4)), SHOW(first_of(other));
  void *to[] = {other, other + 1}, *from[] = {values + 7, data + 9};
  size_t sizes[] = {4, 4}, starts[] = {0};
  cudaMemcpyAttributes order = {cudaMemcpySrcAccessOrderStream};
  TRY(cudaMemcpyBatchAsync(to, from, sizes, 2, &order, starts, 1, stream)), SHOW(first_of(other)), SHOW(first_of(other + 1));
  TRY(cudaMemcpyBatchAsync(to, from, sizes, 2, &order, starts, 1, 0));
  TRY(cudaMemcpyBatchAsync(to, from, sizes, 0, &order, starts, 1, stream));
  cudaArray_t arrays[2];
  cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
  for (auto& array : arrays) cudaMallocArray(&array, &format, 4, 4, cudaArraySurfaceLoadStore);
  cudaMemcpyToArray(arrays[0], 0, 0, values, 64, cudaMemcpyHostToDevice);
  TRY(cudaMemcpyArrayToArray(arrays[1], 0, 0, arrays[0], 0, 1, 16));
  cudaMemcpyFromArray(&number, arrays[1], 4, 0, 4, cudaMemcpyDeviceToHost), SHOW(number);
  plain.srcArray = arrays[0], plain.srcPtr = box.srcPtr, plain.extent = {2, 2, 1}, TRY(cudaMemcpy3D(&plain));
  cudaResourceDesc resource = {cudaResourceTypeArray};
  cudaTextureDesc sampler = {{cudaAddressModeBorder}};
  cudaTextureObject_t texture;
  resource.res.array.array = arrays[0], cudaCreateTextureObject(&texture, &resource, &sampler, nullptr);
  resource = {}, TRY(cudaGetTextureObjectResourceDesc(&resource, texture)), SHOW(resource.res.array.array == arrays[0]);
  sampler = {}, TRY(cudaGetTextureObjectTextureDesc(&sampler, texture)), SHOW(sampler.addressMode[0]);
}

void virtual_memory() {
  CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}}, got;
  CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle first, second, again;
  CUdeviceptr base, alias;
  unsigned long long flags;
  const size_t UNIT = 2 * MIB;
  TRY(cuMemGetAllocationGranularity(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM)), SHOW(size);
  TRY(cuMemGetAllocationGranularity(&size, &properties, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED)), SHOW(size);
  TRY(cuMemCreate(&first, 1000, &properties, 0));
  TRY(cuMemCreate(&first, 0, &properties, 0));
  TRY(cuMemCreate(&first, UNIT, &properties, 1));
  got = {}, TRY(cuMemCreate(&first, UNIT, &got, 0));
  got = properties, got.location.id = 99, TRY(cuMemCreate(&first, UNIT, &got, 0));
  TRY(cuMemCreate(&first, UNIT, &properties, 0));
  TRY(cuMemCreate(&second, 2 * UNIT, &properties, 0));
  TRY(cuMemAddressReserve(&base, 1000, 0, 0, 0));
  TRY(cuMemAddressReserve(&base, UNIT, 3, 0, 0));
  TRY(cuMemAddressReserve(&base, 4 * UNIT, 0, 0, 0));
  TRY(cuMemAddressReserve(&alias, 100000 * UNIT, 0, 0, 0));
  TRY(cuMemMap(base + 4096, UNIT, 0, first, 0));
  TRY(cuMemMap(base, 2 * UNIT, 0, first, 0));
  TRY(cuMemMap(base, UNIT, 0, second, 0));
  TRY(cuMemMap(base, UNIT, UNIT, second, 0));
  TRY(cuMemSetAccess(base, UNIT, &access, 1));
  TRY(cuMemMap(base, UNIT, 0, first, 0));
  TRY(cuMemMap(base, UNIT, 0, first, 0));
  TRY(cuMemMap(base + UNIT, 2 * UNIT, 0, second, 0));
  TRY(cuMemGetAccess(&flags, &access.location, base)), SHOW(flags);
  TRY(cudaMemset((void*)base, 0, 64));
  TRY(cudaMemcpy((void*)base, data, 64, cudaMemcpyDeviceToDevice));
  TRY(cuMemSetAccess(base, 4 * UNIT, &access, 1));
  TRY(cuMemSetAccess(base, 2 * UNIT, &access, 1));
  TRY(cuMemSetAccess(base, 3 * UNIT, &access, 1));
  TRY(cuMemGetAccess(&flags, &access.location, base + UNIT)), SHOW(flags);
  int *border = (int*)(base + UNIT) - 1, pair[2];
  TRY(cudaMemset(border, 0, 8));
  add<<<1, 2>>>(border, 0, 5);
  TRY(cudaMemcpy(pair, border, 8, cudaMemcpyDeviceToHost)), SHOW(pair[0] + pair[1]);
  TRY(cudaMemset((void*)(base + 3 * UNIT - 4), 0, 8));
  cudaPointerAttributes pointer;
  TRY(cudaPointerGetAttributes(&pointer, border)), SHOW(pointer.type), SHOW(pointer.device);
  TRY(cudaFree((void*)base));
  TRY(cuMemRetainAllocationHandle(&again, border)), SHOW(again == first), TRY(cuMemRelease(again));
  TRY(cuMemGetAllocationPropertiesFromHandle(&got, first)), SHOW(got.location.type), SHOW(got.location.id);
  TRY(cuMemMap(alias + 90000 * UNIT, 2 * UNIT, 0, second, 0));
  TRY(cuMemSetAccess(alias + 90000 * UNIT, 2 * UNIT, &access, 1));
  TRY(cuMemRelease(second));
  add<<<1, 1>>>((int*)(alias + 90000 * UNIT), 0, 2);
  SHOW(first_of(border + 1));
  TRY(cuMemAddressFree(base, 4 * UNIT));
  TRY(cuMemUnmap(base + UNIT, UNIT));
  TRY(cuMemUnmap(base + 3 * UNIT, UNIT));
  TRY(cuMemUnmap(base, 3 * UNIT));
  TRY(cuMemUnmap(base, UNIT));
  TRY(cuMemMap(base + 2 * UNIT, UNIT, 0, first, 0));
  TRY(cuMemSetAccess(base + 2 * UNIT, UNIT, &access, 1)), SHOW(first_of(border + UNIT / 2));
  TRY(cuMemUnmap(base, 4 * UNIT));
  TRY(cuMemAddressFree(base, UNIT));
  TRY(cuMemAddressFree(base, 4 * UNIT));
  TRY(cuMemRelease(first));
}

int main(int arguments, char** argv) {
  setbuf(stdout, nullptr);
  cudaMalloc(&data, 64), cudaMemset(data, 0, 64), cudaDeviceSynchronize();
  cudaStreamCreate(&stream);
  int at = 0;
  for (auto part : {devices, kernels, streams, pools, advice, copies, virtual_memory})
    if (arguments < 2 || argv[1][0] - '0' == at++) part();
}
