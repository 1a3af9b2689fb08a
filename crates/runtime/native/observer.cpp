// Stands between the program and either runtime, and notes launches and failed calls. While calls succeed it waits
// for nothing and holds no lock across one, so streams and threads overlap as they would without it.

#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "call.h"
#include "journal.h"

extern "C" {
decltype(cudaDeviceSynchronize) __real_cudaDeviceSynchronize;
decltype(cudaFuncGetAttributes) __real_cudaFuncGetAttributes;
decltype(cudaGetSymbolAddress) __real_cudaGetSymbolAddress;
decltype(cudaMemcpy) __real_cudaMemcpy;
decltype(cudaMemGetInfo) __real_cudaMemGetInfo;
int __real_cuGetErrorName(int, const char**) __attribute__((weak));
int __real_cuGetErrorString(int, const char**) __attribute__((weak));
}

#include "records.h"
// It builds on the records.
#include "capture.h"

namespace warpdiff {
namespace {

const int MOST_LAUNCHES = 500, MOST_ERRORS = 50;

bool used_device, faulted;
// Between `<<<` and its launch, whose result the program cannot see.
__thread bool in_chevrons;
// The error that this thread's next cudaGetLastError would fetch.
__thread char* unfetched;

#define WORD_OF_CALL(index) call.word[index]

int forward(const Call& call) {
  if (!call.real) give_up("Unsupported", "the program calls %s, which the emulator's runtime lacks", call.name);
  waiting_in(call.name);
  int code = call.real(WARPDIFF_WORDS(WORD_OF_CALL));
  waiting_in(nullptr);
  return code;
}

bool is_fault(int code) { return code == 700 || code == 702 || code == 710 || (code >= 714 && code <= 719) || code == 721; }

bool is_benign(int code) {
  return code == cudaSuccess || code == cudaErrorNotReady || code == cudaErrorCudartUnloading ||
         code == cudaErrorPeerAccessAlreadyEnabled;
}

// The machine cannot run this build, which says nothing of the program.
bool is_ours(int code) {
  return code == cudaErrorInsufficientDriver || code == cudaErrorNoDevice || code == cudaErrorSystemDriverMismatch ||
         code == cudaErrorNoKernelImageForDevice || code == cudaErrorUnsupportedPtxVersion ||
         code == cudaErrorJitCompilerNotFound || code == cudaErrorOperatingSystem ||
         code == cudaErrorInitializationError || (code == cudaErrorDevicesUnavailable && !faulted);
}

// With these the worker can name the limit, which NVIDIA's runtime does not.
void note_resources(const Kernel& kernel) {
  cudaFuncAttributes it;
  if (!kernel.function || __real_cudaFuncGetAttributes(&it, reinterpret_cast<void*>(kernel.function))) return;
  note("{\"resources\":{\"registers\":%U,\"static_shared\":%U,\"max_threads\":%U,\"max_dynamic_shared\":%U}}",
       Word(it.numRegs), it.sharedSizeBytes, Word(it.maxThreadsPerBlock), Word(it.maxDynamicSharedSizeBytes));
}

Word failure_key(const char* call, int code, const Shape* shape) {
  Word key = Word(call) ^ Word(code) << 48;
  for (size_t at = 0; shape && at < sizeof *shape; at++) key = key * 1099511628211 ^ reinterpret_cast<const char*>(shape)[at];
  return key;
}

// Repeats of one failure share a line, and every call after a fault only repeats that fault.
int checked(const char* call, int code, bool returned, const Shape* shape = nullptr, bool by_driver = false) {
  used_device = true;
  if (is_benign(code)) return code;
  const char *name = cudaGetErrorName(cudaError_t(code)), *text = cudaGetErrorString(cudaError_t(code));
  if (by_driver && __real_cuGetErrorName) __real_cuGetErrorName(code, &name), __real_cuGetErrorString(code, &text);
  if (!by_driver && is_ours(code)) give_up("NotRun", "%s: %s (%s)", call, text, name);
  Lock lock;
  if (faulted) return code;
  faulted = is_fault(code);
  Word key = failure_key(call, code, shape);
  if (!failures.find(key) && (failures.length < MOST_ERRORS || faulted)) {
    if (shape && !faulted) {
      note_shape("refused", *shape);
      if (!explanation) note_resources(shape->kernel);
    }
    if (explanation && *explanation()) text = explanation();
    const char* line = "{\"error\":{\"count\":%C,\"fetched\":%C,\"call\":%J,\"name\":%J,\"text\":%J,\"fault\":%U}}";
    failures.add({key, note(line, call, name, text, Word(faulted))});
  }
  if (Failure* failure = failures.find(key)) {
    count(failure->line, 0);
    if (returned) count(failure->line, 1);
    unfetched = returned ? nullptr : failure->line;
  }
  return code;
}

void note_stream(Word stream) {
  static Word first;
  static bool seen, noted;
  if (stream == Word(cudaStreamPerThread) || (!stream && per_thread_streams)) stream = Word(&in_chevrons);
  if (stream == Word(cudaStreamLegacy)) stream = 0;
  Lock lock;
  if (!seen) first = stream, seen = true;
  if (stream != first && !noted) noted = note("\"streams\"");
}

int launch_shaped(const Call& call, Word function, const cudaLaunchConfig_t& it, Word arguments) {
  static Shape last;
  static char* last_line;
  static int lines;
  bool returned = !in_chevrons;
  in_chevrons = false;
  dim3 grid = it.gridDim, block = it.blockDim;
  Shape shape = {{0, 0, "?"}, {grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, it.dynamicSmemBytes};
  note_stream(Word(it.stream));
  {
    Lock lock;
    if (Kernel* kernel = kernels.find(function)) shape.kernel = *kernel;
    if (launch_to_capture()) consider_capture(call, shape, it, reinterpret_cast<char**>(arguments));
    if (memcmp(&shape, &last, sizeof shape)) last_line = lines++ < MOST_LAUNCHES ? note_shape("launch", shape) : nullptr;
    last = shape;
    count(last_line, 0);
  }
  return checked(call.name, forward(call), returned, &shape);
}

dim3 dimensions(const Word* words) { return dim3(words[0], words[0] >> 32, words[1]); }

// Ends the run rather than fail the call, which the program would report as its own bug.
void claim(Word bytes, Pool& pool) {
  static size_t free, size;
  if (!size && __real_cudaMemGetInfo(&free, &size)) return;
  if (bytes > size && &pool == &device_pool) return;
  Word most = pool.most < free / 4 ? pool.most : free / 4, before = pool.held;
  if (bytes <= most && before + bytes <= most) return;
  give_up("Stopped", "the program asks for %lu MiB of %s memory on top of %lu MiB, and the limit is %lu MiB", bytes >> 20,
          pool.name, before >> 20, most >> 20);
}

void hold(Word address, Word bytes, Pool& pool) {
  Lock lock;
  allocations.add({address, bytes, &pool});
  pool.held += bytes;
}

int allocate_bytes(const Call& call, Word bytes, Pool& pool) {
  claim(bytes, pool);
  int code = plain(call);
  if (code == cudaSuccess) hold(*reinterpret_cast<Word*>(call.word[0]), bytes, pool);
  return code;
}

Word pitched(Word width) { return (width + 511) / 512 * 512; }

}  // namespace

int unchecked(const Call& call) { return forward(call); }

int plain(const Call& call) {
  if (launch_to_capture()) mention_arguments(call);
  return checked(call.name, forward(call), true, nullptr, strncmp(call.name, "cuda", 4));
}

int last_error(const Call& call) {
  int code = forward(call);
  if (is_fault(code) || is_ours(code)) return checked(call.name, code, true);
  Lock lock;
  if (code != cudaSuccess) count(unfetched, 1);
  unfetched = nullptr;
  return code;
}

int query(const Call& call) {
  static bool noted;
  if (!noted) noted = note("\"queried\"");
  return plain(call);
}

int properties(const Call& call) {
  static bool noted;
  int code = query(call);
  if (code == cudaSuccess && !noted) noted = note("{\"device\":%J}", reinterpret_cast<char*>(call.word[0]));
  return code;
}

int in_stream(const Call& call) {
  note_stream(call.word[4]);
  return plain(call);
}

int reset(const Call& call) {
  settle();
  int code = plain(call);
  Lock lock;
  allocations.length = device_pool.held = managed_pool.held = pinned_pool.held = used_device = 0;
  return code;
}

int allocate(const Call& call) { return allocate_bytes(call, call.word[1], device_pool); }

int allocate_managed(const Call& call) { return allocate_bytes(call, call.word[1], managed_pool); }

int allocate_pinned(const Call& call) { return allocate_bytes(call, call.word[1], pinned_pool); }

int allocate_pitched(const Call& call) { return allocate_bytes(call, pitched(call.word[2]) * call.word[3], device_pool); }

int allocate_box(const Call& call) {
#ifdef __x86_64__
  const Word* extent = call.word + 6;
#else
  const Word* extent = reinterpret_cast<Word*>(call.word[1]);
#endif
  return allocate_bytes(call, pitched(extent[0]) * extent[1] * extent[2], device_pool);
}

int pin(const Call& call) {
  claim(call.word[1], pinned_pool);
  int code = plain(call);
  if (code == cudaSuccess) hold(call.word[0], call.word[1], pinned_pool);
  return code;
}

// An array's size is the driver's secret, so it is measured.
int allocate_opaque(const Call& call) {
  size_t before = 0, after = 0, size;
  __real_cudaMemGetInfo(&before, &size);
  int code = plain(call);
  __real_cudaMemGetInfo(&after, &size);
  Word bytes = before > after ? before - after : 0;
  claim(bytes, device_pool);
  if (code == cudaSuccess) hold(*reinterpret_cast<Word*>(call.word[0]), bytes, device_pool);
  return code;
}

int release(const Call& call) {
  int code = plain(call);
  Lock lock;
  if (Allocation* allocation = code == cudaSuccess ? allocations.find(call.word[0]) : nullptr) {
    allocation->pool->held -= allocation->bytes;
    *allocation = allocations.items[--allocations.length];
  }
  return code;
}

int register_kernel(const Call& call) {
  kernels.add({call.word[1], call.word[1], reinterpret_cast<const char*>(call.word[3])});
  return forward(call);
}

int register_variable(const Call& call) {
  variables.add({call.word[1], call.word[5], reinterpret_cast<const char*>(call.word[3]), false});
  return forward(call);
}

int register_managed_variable(const Call& call) {
  variables.add({call.word[1], call.word[5], reinterpret_cast<const char*>(call.word[3]), true});
  return forward(call);
}

// Since CUDA 13, `<<<>>>` launches a handle, which it asks for once.
int get_kernel(const Call& call) {
  int code = checked(call.name, forward(call), false);
  Lock lock;
  Kernel* kernel = code == cudaSuccess ? kernels.find(call.word[1]) : nullptr;
  if (kernel) kernels.add({*reinterpret_cast<Word*>(call.word[0]), kernel->function, kernel->name});
  return code;
}

int pop_configuration(const Call& call) {
  in_chevrons = true;
  return forward(call);
}

int launch(const Call& call) {
  const Word* word = call.word;
  return launch_shaped(call, word[0], {dimensions(word + 1), dimensions(word + 3), word[6], cudaStream_t(word[7])}, word[5]);
}

int launch_extended(const Call& call) {
  auto* it = reinterpret_cast<const cudaLaunchConfig_t*>(call.word[0]);
  return it ? launch_shaped(call, call.word[1], *it, call.word[2]) : plain(call);
}

void settle() {
  if (!used_device) return;
  waiting_in("the end of the program");
  checked("the end of the program", __real_cudaDeviceSynchronize(), false);
  waiting_in(nullptr);
}

const char* owner_of(Word address) {
  Allocation* allocation = allocation_around(address);
  return allocation && allocation->pool == &device_pool ? "device" : "host";
}

}  // namespace warpdiff
