// The parts of the runtime's binary interface that do not fit a call of words which returns a number.

namespace {

struct Configuration {
  dim3 grid, block;
  size_t shared;
  cudaStream_t stream;
  // The launch itself is called from the kernel's stub, which has the line of its definition.
  Callers from;
};

// An argument of a launch may itself launch.
const int MOST_NESTED_LAUNCHES = 16;
thread_local Configuration configurations[MOST_NESTED_LAUNCHES];
__thread unsigned nesting;
__thread const Callers* chevrons;

const char* error_words(const char* function, int kind, cudaError_t code) {
  const unsigned CODES = 1001;
  static char words[3][CODES][ERROR_TEXT_BYTES];
  char* text = words[kind][std::min(unsigned(code), CODES - 1)];
  if (!*text) exchange(function, {Word(code), Word(text)});
  return text;
}

}  // namespace

int warpdiff::forward(const char* name, std::initializer_list<Word> words) {
  const Callers* from = chevrons;
  chevrons = nullptr;
  return exchange(name, words.begin(), words.size(), from ? *from : callers(), from).word[0];
}

const char* cudaGetErrorName(cudaError_t code) { return error_words("cudaGetErrorName", 0, code); }
const char* cudaGetErrorString(cudaError_t code) { return error_words("cudaGetErrorString", 1, code); }

extern "C" {

int cuGetErrorName(int code, const char** text) { return *text = error_words("cuGetErrorName", 2, cudaError_t(code)), 0; }
int cuGetErrorString(int code, const char** text) { return *text = cudaGetErrorString(cudaError_t(code)), 0; }

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) { return {x, y, z, w, kind}; }

cudaError_t cudaGraphDebugDotPrint(cudaGraph_t graph, const char* path, unsigned) {
  const char* text;
  if (int code = forward("cudaGraphDebugDotPrint", {Word(graph), Word(&text)})) return cudaError_t(code);
  FILE* file = fopen(path, "w");
  return file && (fputs(text, file), !fclose(file)) ? cudaSuccess : cudaErrorOperatingSystem;
}

void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }

cudaError_t __cudaGetKernel(const void** handle, const void* function) { return *handle = function, cudaSuccess; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  configurations[nesting++ % MOST_NESTED_LAUNCHES] = {grid, block, shared, stream, callers()};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, cudaStream_t* stream) {
  const Configuration& it = configurations[--nesting % MOST_NESTED_LAUNCHES];
  *grid = it.grid, *block = it.block, *shared = it.shared, *stream = it.stream, chevrons = &it.from;
  return cudaSuccess;
}

}

// Each attribute, and its field among the properties, whose layout changes between releases.
#define PROPERTIES(each) \
  each(MaxThreadsPerBlock, maxThreadsPerBlock) \
  each(MaxBlockDimX, maxThreadsDim[0]) \
  each(MaxBlockDimY, maxThreadsDim[1]) \
  each(MaxBlockDimZ, maxThreadsDim[2]) \
  each(MaxGridDimX, maxGridSize[0]) \
  each(MaxGridDimY, maxGridSize[1]) \
  each(MaxGridDimZ, maxGridSize[2]) \
  each(MaxSharedMemoryPerBlock, sharedMemPerBlock) \
  each(MaxSharedMemoryPerBlockOptin, sharedMemPerBlockOptin) \
  each(MaxSharedMemoryPerMultiprocessor, sharedMemPerMultiprocessor) \
  each(ReservedSharedMemoryPerBlock, reservedSharedMemPerBlock) \
  each(TotalConstantMemory, totalConstMem) \
  each(WarpSize, warpSize) \
  each(MaxPitch, memPitch) \
  each(MaxRegistersPerBlock, regsPerBlock) \
  each(MaxRegistersPerMultiprocessor, regsPerMultiprocessor) \
  each(MaxThreadsPerMultiProcessor, maxThreadsPerMultiProcessor) \
  each(MaxBlocksPerMultiprocessor, maxBlocksPerMultiProcessor) \
  each(ComputeCapabilityMajor, major) \
  each(ComputeCapabilityMinor, minor) \
  each(TextureAlignment, textureAlignment) \
  each(TexturePitchAlignment, texturePitchAlignment) \
  each(MultiProcessorCount, multiProcessorCount) \
  each(L2CacheSize, l2CacheSize) \
  each(MaxPersistingL2CacheSize, persistingL2CacheMaxSize) \
  each(GlobalMemoryBusWidth, memoryBusWidth) \
  each(AsyncEngineCount, asyncEngineCount) \
  each(EccEnabled, ECCEnabled) \
  each(PciBusId, pciBusID) \
  each(PciDeviceId, pciDeviceID) \
  each(PciDomainId, pciDomainID) \
  each(Integrated, integrated) \
  each(TccDriver, tccDriver) \
  each(IsMultiGpuBoard, isMultiGpuBoard) \
  each(PageableMemoryAccess, pageableMemoryAccess) \
  each(PageableMemoryAccessUsesHostPageTables, pageableMemoryAccessUsesHostPageTables) \
  each(DirectManagedMemAccessFromHost, directManagedMemAccessFromHost) \
  each(HostNativeAtomicSupported, hostNativeAtomicSupported) \
  each(CanMapHostMemory, canMapHostMemory) \
  each(CanUseHostPointerForRegisteredMem, canUseHostPointerForRegisteredMem) \
  each(ConcurrentKernels, concurrentKernels) \
  each(UnifiedAddressing, unifiedAddressing) \
  each(StreamPrioritiesSupported, streamPrioritiesSupported) \
  each(GlobalL1CacheSupported, globalL1CacheSupported) \
  each(LocalL1CacheSupported, localL1CacheSupported) \
  each(ManagedMemory, managedMemory) \
  each(ConcurrentManagedAccess, concurrentManagedAccess) \
  each(ComputePreemptionSupported, computePreemptionSupported) \
  each(MaxTexture1DWidth, maxTexture1D) \
  each(MaxTexture1DMipmappedWidth, maxTexture1DMipmap) \
  each(MaxTextureCubemapWidth, maxTextureCubemap) \
  each(MaxSurface1DWidth, maxSurface1D) \
  each(MaxSurfaceCubemapWidth, maxSurfaceCubemap) \
  each(MaxTexture2DWidth, maxTexture2D[0]) \
  each(MaxTexture2DHeight, maxTexture2D[1]) \
  each(MaxTexture2DMipmappedWidth, maxTexture2DMipmap[0]) \
  each(MaxTexture2DMipmappedHeight, maxTexture2DMipmap[1]) \
  each(MaxTexture2DLinearWidth, maxTexture2DLinear[0]) \
  each(MaxTexture2DLinearHeight, maxTexture2DLinear[1]) \
  each(MaxTexture2DLinearPitch, maxTexture2DLinear[2]) \
  each(MaxTexture2DGatherWidth, maxTexture2DGather[0]) \
  each(MaxTexture2DGatherHeight, maxTexture2DGather[1]) \
  each(MaxTexture3DWidth, maxTexture3D[0]) \
  each(MaxTexture3DHeight, maxTexture3D[1]) \
  each(MaxTexture3DDepth, maxTexture3D[2]) \
  each(MaxTexture3DWidthAlt, maxTexture3DAlt[0]) \
  each(MaxTexture3DHeightAlt, maxTexture3DAlt[1]) \
  each(MaxTexture3DDepthAlt, maxTexture3DAlt[2]) \
  each(MaxTexture1DLayeredWidth, maxTexture1DLayered[0]) \
  each(MaxTexture1DLayeredLayers, maxTexture1DLayered[1]) \
  each(MaxTexture2DLayeredWidth, maxTexture2DLayered[0]) \
  each(MaxTexture2DLayeredHeight, maxTexture2DLayered[1]) \
  each(MaxTexture2DLayeredLayers, maxTexture2DLayered[2]) \
  each(MaxTextureCubemapLayeredWidth, maxTextureCubemapLayered[0]) \
  each(MaxTextureCubemapLayeredLayers, maxTextureCubemapLayered[1]) \
  each(MaxSurface2DWidth, maxSurface2D[0]) \
  each(MaxSurface2DHeight, maxSurface2D[1]) \
  each(MaxSurface3DWidth, maxSurface3D[0]) \
  each(MaxSurface3DHeight, maxSurface3D[1]) \
  each(MaxSurface3DDepth, maxSurface3D[2]) \
  each(MaxSurface1DLayeredWidth, maxSurface1DLayered[0]) \
  each(MaxSurface1DLayeredLayers, maxSurface1DLayered[1]) \
  each(MaxSurface2DLayeredWidth, maxSurface2DLayered[0]) \
  each(MaxSurface2DLayeredHeight, maxSurface2DLayered[1]) \
  each(MaxSurface2DLayeredLayers, maxSurface2DLayered[2]) \
  each(MaxSurfaceCubemapLayeredWidth, maxSurfaceCubemapLayered[0]) \
  each(MaxSurfaceCubemapLayeredLayers, maxSurfaceCubemapLayered[1]) \
  each(SurfaceAlignment, surfaceAlignment) \
  each(MaxAccessPolicyWindowSize, accessPolicyMaxWindowSize) \
  each(CooperativeLaunch, cooperativeLaunch)

#define PROPERTIES_BEFORE_13(each) \
  each(ClockRate, clockRate) \
  each(MemoryClockRate, memoryClockRate) \
  each(GpuOverlap, deviceOverlap) \
  each(KernelExecTimeout, kernelExecTimeoutEnabled) \
  each(MaxTexture1DLinearWidth, maxTexture1DLinear) \
  each(SingleToDoublePrecisionPerfRatio, singleToDoublePrecisionPerfRatio) \
  each(ComputeMode, computeMode)

#define PROPERTIES_SINCE_12(each) \
  each(HostRegisterSupported, hostRegisterSupported) \
  each(MemoryPoolsSupported, memoryPoolsSupported) \
  each(ClusterLaunch, clusterLaunch)

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  struct {
    Word memory, filler;
    int attributes[ATTRIBUTES];
    char name[sizeof properties->name];
  } card;
  Word code = exchange("cudaGetDeviceProperties", {properties ? Word(&card) : 0, Word(device)}).word[0];
  if (code != cudaSuccess) return cudaError_t(code);
  memset(properties, card.filler, sizeof *properties);
  strcpy(properties->name, card.name);
  properties->totalGlobalMem = card.memory;
#define SET(name, field) properties->field = card.attributes[cudaDevAttr##name];
  PROPERTIES(SET)
#if CUDART_VERSION < 13000
  PROPERTIES_BEFORE_13(SET)
#endif
#if CUDART_VERSION >= 12000
  PROPERTIES_SINCE_12(SET)
#endif
  return cudaSuccess;
}
