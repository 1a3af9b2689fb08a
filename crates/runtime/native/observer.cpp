// Stands between the program and NVIDIA's runtime, and notes launches and failed calls. While calls succeed it waits
// for nothing and holds no lock across one, so streams and threads overlap as they would without it.

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "call.h"
#include "journal.h"

extern "C" {
decltype(cudaDeviceSynchronize) __real_cudaDeviceSynchronize;
decltype(cudaFuncGetAttributes) __real_cudaFuncGetAttributes;
decltype(cudaGetLastError) __real_cudaGetLastError;
decltype(cudaGetSymbolAddress) __real_cudaGetSymbolAddress;
decltype(cudaMemcpy) __real_cudaMemcpy;
decltype(cudaMemGetInfo) __real_cudaMemGetInfo;
int __real_cuGetErrorName(int, const char**) __attribute__((weak));
int __real_cuGetErrorString(int, const char**) __attribute__((weak));
}

#include "records.h"
// These build on the records.
#include "capture.h"
#include "failures.h"

namespace warpdiff {
namespace {

const int MOST_LAUNCHES = 500, PRETENDED_DEVICES = 8;
// No process has this many addresses.
const Word BEYOND_ANY_MACHINE = 1ul << 47;
// What an allocation gives whose failure is hidden. Nothing is ever mapped there.
const Word HIDDEN_ALLOCATION = 0x1000;

// Between `<<<` and its launch, whose result the program cannot see.
__thread bool in_chevrons;

#define WORD_OF_CALL(index) call.word[index]

int call_real(const Call& call) {
  if (!call.real) give_up("Unsupported", "the program calls %s, which this machine's driver lacks", call.name);
  waiting_in(call.name);
  int code = call.real(WARPDIFF_WORDS(WORD_OF_CALL));
  waiting_in(nullptr);
  return code;
}

void add(Word& counter, Word amount) { __atomic_add_fetch(&counter, amount, __ATOMIC_RELAXED); }

void trace(const Call& call) { add(progress().calls, hashed(1, call.name, strlen(call.name))); }

int observed(const Call& call, Word argument) {
  if (launch_to_capture()) mention_arguments(call);
  trace(call);
  int code = checked(call.name, call_real(call), {true, nullptr, strncmp(call.name, "cuda", 4) != 0, argument});
  bool waits = strstr(call.name, "Synchronize") || strstr(call.name, "Memcpy") || strstr(call.name, "Free");
  if (code == cudaSuccess && waits) flush_late();
  return code;
}

int worked(int code) {
  add(progress().work, code == cudaSuccess);
  return code;
}

// In this run the one device passes for several, to see whether the program failed for want of them.
bool pretends_devices() {
  static bool pretends = getenv("WARPDIFF_MORE_DEVICES");
  return pretends;
}

Call on_first_device(Call call, int index) {
  if (pretends_devices() && unsigned(call.word[index]) < PRETENDED_DEVICES) call.word[index] = 0;
  return call;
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
    progress().launches++;
  }
  trace(call);
  return worked(checked(call.name, call_real(call), {returned, &shape}));
}

dim3 dimensions(const Word* words) { return dim3(words[0], words[0] >> 32, words[1]); }

// Ends the run rather than fail the call, which the program would report as its own bug.
void claim(Word bytes, Pool& pool) {
  static size_t free, size;
  if (!size && __real_cudaMemGetInfo(&free, &size)) return;
  if (bytes >= BEYOND_ANY_MACHINE || (bytes > size && &pool == &device_pool)) return;
  Word most = pool.most < free / 4 ? pool.most : free / 4, before = pool.held;
  if (bytes <= most && before + bytes <= most) return;
  give_up("Unsupported", "the program asks for %lu MiB of %s memory on top of %lu MiB, and the limit is %lu MiB",
          bytes >> 20, pool.name, before >> 20, most >> 20);
}

void hold(Word address, Word bytes, Pool& pool) {
  Lock lock;
  allocations.add({address, bytes, &pool});
  pool.held += bytes;
}

// Such a call fails. Asking the runtime anything first would give the thread a context, and hide that.
bool lacks_context(const Call& call) {
  static auto current = reinterpret_cast<int (*)(void**)>(dlsym(RTLD_DEFAULT, "cuCtxGetCurrent"));
  void* context = nullptr;
  bool needs_one = strncmp(call.name, "cuda", 4) && !strstr(call.name, "Async") && strcmp(call.name, "cuMemCreate");
  return needs_one && current && (current(&context) || !context);
}

int allocate_bytes(const Call& call, Word bytes, Pool& pool) {
  if (!lacks_context(call)) claim(bytes, pool);
  int code = worked(observed(call, bytes));
  auto* address = reinterpret_cast<Word*>(call.word[0]);
  // A program may look at the pointer and not at the code.
  if (was_hidden && address) *address = HIDDEN_ALLOCATION;
  else if (code == cudaSuccess) hold(*address, bytes, pool);
  return code;
}

// A kernel's node counts as a launch, as a captured launch does.
int add_kernel(const Call& call, const cudaKernelNodeParams& it) {
  return launch_shaped(call, Word(it.func), {it.gridDim, it.blockDim, it.sharedMemBytes}, Word(it.kernelParams));
}

int add_allocation(const Call& call, const cudaMemAllocNodeParams& it) {
  claim(it.bytesize, device_pool);
  int code = worked(observed(call, it.bytesize));
  if (code == cudaSuccess) hold(Word(it.dptr), it.bytesize, device_pool);
  return code;
}

Word pitched(Word width) { return (width + 511) / 512 * 512; }

}  // namespace

int unchecked(const Call& call) { return call_real(call); }

int plain(const Call& call) { return observed(call, 0); }

int copy_or_fill(const Call& call) { return worked(plain(call)); }

// How often a program polls is chance, so it leaves no trace.
int poll_work(const Call& call) { return checked(call.name, call_real(call), {true}); }

int elapsed(const Call& call) {
  static long readings;
  int code = plain(call);
  if (code == cudaSuccess && is_retimed()) *reinterpret_cast<float*>(call.word[0]) = leap(&readings, true) / 1e6;
  return code;
}

int last_error(const Call& call) {
  trace(call);
  int code = call_real(call);
  if (is_fault(code) || is_ours(code)) return checked(call.name, code, {true});
  Lock lock;
  if (code != cudaSuccess) count(unfetched, 1);
  unfetched = nullptr;
  return code;
}

int query(const Call& call) {
  progress().asked_at = progress().launches + 1;
  return plain(call);
}

int device_count(const Call& call) {
  static bool noted;
  if (!noted) noted = note("\"counted\"");
  int code = query(call);
  if (code == cudaSuccess && pretends_devices()) *reinterpret_cast<int*>(call.word[0]) = PRETENDED_DEVICES;
  return code;
}

int select_device(const Call& call) { return observed(on_first_device(call, 0), unsigned(call.word[0])); }

int attribute(const Call& call) { return query(on_first_device(call, 2)); }

int peer_access(const Call& call) {
  if (!pretends_devices()) return query(call);
  *reinterpret_cast<int*>(call.word[0]) = 1;
  return cudaSuccess;
}

int enable_peer(const Call& call) { return pretends_devices() ? cudaSuccess : plain(call); }

int properties(const Call& call) {
  static bool noted;
  int code = query(on_first_device(call, 1));
  if (code == cudaSuccess && !was_hidden && !noted) noted = note("{\"device\":%J}", reinterpret_cast<char*>(call.word[0]));
  return code;
}

int in_stream(const Call& call) {
  note_stream(call.word[4]);
  return copy_or_fill(call);
}

int reset(const Call& call) {
  settle();
  int code = plain(call);
  if (code == cudaSuccess) flush_late();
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
  if (call.word[0] == HIDDEN_ALLOCATION && failure_to_hide() >= 0) return trace(call), cudaSuccess;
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
  return call_real(call);
}

int register_variable(const Call& call) {
  variables.add({call.word[1], call.word[5], reinterpret_cast<const char*>(call.word[3]), false});
  return call_real(call);
}

int register_managed_variable(const Call& call) {
  variables.add({call.word[1], call.word[5], reinterpret_cast<const char*>(call.word[3]), true});
  return call_real(call);
}

// Since CUDA 13, `<<<>>>` launches a handle, which it asks for once.
int get_kernel(const Call& call) {
  int code = checked(call.name, call_real(call), {false});
  Lock lock;
  Kernel* kernel = code == cudaSuccess ? kernels.find(call.word[1]) : nullptr;
  if (kernel) kernels.add({*reinterpret_cast<Word*>(call.word[0]), kernel->function, kernel->name});
  return code;
}

int pop_configuration(const Call& call) {
  in_chevrons = true;
  return call_real(call);
}

int launch(const Call& call) {
  const Word* word = call.word;
  return launch_shaped(call, word[0], {dimensions(word + 1), dimensions(word + 3), word[6], cudaStream_t(word[7])}, word[5]);
}

int launch_extended(const Call& call) {
  auto* it = reinterpret_cast<const cudaLaunchConfig_t*>(call.word[0]);
  return it ? launch_shaped(call, call.word[1], *it, call.word[2]) : plain(call);
}

int kernel_node(const Call& call) {
  auto* it = reinterpret_cast<const cudaKernelNodeParams*>(call.word[4]);
  return it ? add_kernel(call, *it) : plain(call);
}

int allocation_node(const Call& call) {
  auto* it = reinterpret_cast<const cudaMemAllocNodeParams*>(call.word[4]);
  return it ? add_allocation(call, *it) : plain(call);
}

// A `cudaGraphNodeParams` has its type, and two words on the structure for that.
int any_node(const Call& call) {
  auto* it = reinterpret_cast<const Word*>(call.word[CUDART_VERSION >= 13000 ? 5 : 4]);
  if (it && int(*it) == cudaGraphNodeTypeKernel) return add_kernel(call, *reinterpret_cast<const cudaKernelNodeParams*>(it + 2));
  if (it && int(*it) == cudaGraphNodeTypeMemAlloc) return add_allocation(call, *reinterpret_cast<const cudaMemAllocNodeParams*>(it + 2));
  return plain(call);
}

int launch_graph(const Call& call) { return worked(plain(call)); }

void settle() {
  if (!used_device) return;
  waiting_in("the end of the program");
  checked("the end of the program", __real_cudaDeviceSynchronize(), {false});
  waiting_in(nullptr);
}

void note_bad_address(Word address) {
  Allocation* allocation = allocation_around(address);
  if (allocation && allocation->pool == &device_pool) note("\"touched_device_memory\"");
}

}  // namespace warpdiff
