// Makes seeded random sequences of CUDA calls, valid and invalid, and prints each call with the code that it returned.
// `calls.txt` holds a card's answers, which `../device/calls.rs` holds the device model to.
//
//     nvcc -arch=native calls.cu -o calls && ./calls FIRST_SEED COUNT > calls.txt
//
// A line is one sequence. A call is its thread (0 or 1), its name, its arguments, `=` and its code.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <vector>

namespace {

const int CALLS = 20, STREAMS = 6, EVENTS = 3, SLOTS = 2;
const size_t BYTES = 256;

__device__ char variable[BYTES];
__global__ void kernel() {}
void host_function(void*) {}

// Capture modes and the last error belong to a thread, so each sequence has fresh ones.
class Thread {
 public:
  Thread() : thread_([this] { serve(); }) {}
  ~Thread() { run(nullptr), thread_.join(); }

  void run(std::function<void()> work) {
    std::unique_lock<std::mutex> lock(mutex_);
    work_ = work, busy_ = true;
    changed_.notify_all();
    changed_.wait(lock, [this] { return !busy_; });
  }

 private:
  void serve() {
    cudaSetDevice(0);
    std::unique_lock<std::mutex> lock(mutex_);
    for (bool more = true; more; busy_ = false, changed_.notify_all()) {
      changed_.wait(lock, [this] { return busy_; });
      if ((more = bool(work_))) work_();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::function<void()> work_;
  bool busy_ = false;
  std::thread thread_;
};

// Device, managed, pinned, pageable and null.
void* buffers[5];
alignas(4096) char pageable[4096], registrable[4096];

class Sequence {
 public:
  explicit Sequence(unsigned seed) : random_(seed), captures_(seed % 4 != 0), favourite_(2 + seed / 4 % 4) {
    for (int at = 2; at < STREAMS; at++) make_stream(at);
    for (int at = 0; at < EVENTS; at++) make_event(at);
  }

  // False if the process is left in a state that would spoil the next sequence.
  bool run() {
    Thread threads[2];
    for (Thread& thread : threads) thread.run([] {});
    for (int call = 0; call < CALLS; call++) {
      int thread = below(8) == 0;
      text += (call ? ";" : "") + std::to_string(thread);
      threads[thread].run([&] {
        int code = next(call);
        // Whether work has ended yet is chance.
        text += "=" + std::to_string(code == cudaErrorNotReady ? 0 : code);
      });
    }
    for (Thread& thread : threads) thread.run([&] { end_captures(); });
    return clean_up();
  }

  std::string text;

 private:
  unsigned below(unsigned count) { return random_() % count; }
  bool is(const char* name) { return text += std::string(" ") + name, true; }
  unsigned say(unsigned value) { return text += " " + std::to_string(value), value; }

  // The legacy stream, the thread's own, two blocking ones and two that are not.
  cudaStream_t stream() { return streams_[say(below(3) == 0 ? favourite_ : below(STREAMS))]; }
  cudaEvent_t event() { return events_[say(below(EVENTS))]; }
  void* buffer() { return buffers[say(below(12) == 0 ? 4 : below(4))]; }
  size_t length() { return say(below(10) == 0 ? (below(2) ? 0 : BYTES + 1) : 64); }
  cudaMemcpyKind kind() { return cudaMemcpyKind(say(below(2) ? 4 : below(6))); }

  int make_stream(int at) { return cudaStreamCreateWithFlags(streams_ + at, at < 4 ? 0 : cudaStreamNonBlocking); }
  int make_event(int at) { return cudaEventCreateWithFlags(events_ + at, at < 2 ? 0 : cudaEventDisableTiming); }

  int next(int call) {
    unsigned choice = below(captures_ ? 100 : 76);
    if (captures_ && call == 1) choice = 76;
    if (choice < 30) return order(choice);
    if (choice < 54) return work(choice - 30);
    if (choice < 76) return memory(choice - 54);
    return capture(choice - 76);
  }

  int order(unsigned choice) {
    if (choice < 9 && is("record")) {
      cudaEvent_t it = event();
      return cudaEventRecord(it, stream());
    }
    if (choice < 18 && is("wait")) {
      cudaEvent_t it = event();
      return cudaStreamWaitEvent(stream(), it);
    }
    if (choice < 20 && is("stream_sync")) return cudaStreamSynchronize(stream());
    if (choice < 21 && is("stream_query")) return cudaStreamQuery(stream());
    if (choice < 22 && is("event_sync")) return cudaEventSynchronize(event());
    if (choice < 23 && is("event_query")) return cudaEventQuery(event());
    if (choice < 24 && is("device_sync")) return cudaDeviceSynchronize();
    if (choice < 25 && is("elapsed")) {
      float milliseconds;
      cudaEvent_t start = event();
      return cudaEventElapsedTime(&milliseconds, start, event());
    }
    if (choice < 27 && is("last_error")) return cudaGetLastError();
    if (choice < 28 && is("peek_error")) return cudaPeekAtLastError();
    if (choice < 29 && is("new_event")) {
      int at = say(below(EVENTS)), code = cudaEventDestroy(events_[at]);
      return code ? code : make_event(at);
    }
    is("new_stream");
    int at = say(2 + below(STREAMS - 2)), code = cudaStreamDestroy(streams_[at]);
    return code ? code : make_stream(at);
  }

  int work(unsigned choice) {
    if (choice < 10 && is("launch")) {
      unsigned threads = say(below(10) ? 32 : 2048);
      return cudaLaunchKernel(reinterpret_cast<void*>(kernel), 1, threads, nullptr, 0, stream());
    }
    if (choice < 12 && is("host_function")) return cudaLaunchHostFunc(stream(), host_function, nullptr);
    bool is_async = below(3);
    if (choice < 18 && is(is_async ? "copy_async" : "copy")) {
      void *to = buffer(), *from = buffer();
      size_t bytes = length();
      cudaMemcpyKind way = kind();
      return is_async ? cudaMemcpyAsync(to, from, bytes, way, stream()) : cudaMemcpy(to, from, bytes, way);
    }
    if (choice < 22 && is(is_async ? "fill_async" : "fill")) {
      void* to = buffer();
      size_t bytes = length();
      return is_async ? cudaMemsetAsync(to, 0, bytes, stream()) : cudaMemset(to, 0, bytes);
    }
    is(is_async ? "to_symbol_async" : "to_symbol");
    void* from = buffer();
    size_t bytes = length();
    cudaMemcpyKind way = kind();
    return is_async ? cudaMemcpyToSymbolAsync(variable, from, bytes, 0, way, stream())
                    : cudaMemcpyToSymbol(variable, from, bytes, 0, way);
  }

  // A slot is emptied when it is freed, since a stale pointer may be another allocation's by then.
  int memory(unsigned choice) {
    if (captures_ && choice >= 10) return order(choice - 10);
    if (choice == 0 && is("register")) return cudaHostRegister(registrable, BYTES, 0);
    if (choice == 1 && is("unregister")) return cudaHostUnregister(registrable);
    void*& slot = slots_[say(below(SLOTS))];
    unsigned way = below(slot ? 3 : 4);
    if (!slot && way == 0 && is("allocate")) return cudaMalloc(&slot, BYTES);
    if (!slot && way == 1 && is("allocate_managed")) return cudaMallocManaged(&slot, BYTES);
    if (!slot && way == 2 && is("allocate_pinned")) return cudaMallocHost(&slot, BYTES);
    if (!slot && is("allocate_async")) return cudaMallocAsync(&slot, BYTES, stream());
    is(way == 0 ? "free" : way == 1 ? "free_pinned" : "free_async");
    int code = way == 0 ? cudaFree(slot) : way == 1 ? cudaFreeHost(slot) : cudaFreeAsync(slot, stream());
    if (!code) slot = nullptr;
    return code;
  }

  int capture(unsigned choice) {
    if (choice < 5 && is("begin")) {
      auto mode = cudaStreamCaptureMode(say(below(3)));
      return cudaStreamBeginCapture(stream(), mode);
    }
    if (choice < 14 && is("end")) {
      cudaGraph_t made = nullptr;
      int code = cudaStreamEndCapture(stream(), &made);
      if (!code) graph_ = made;
      return code;
    }
    if (choice < 17 && is("is_capturing")) {
      cudaStreamCaptureStatus status;
      int code = cudaStreamIsCapturing(stream(), &status);
      return code ? code : -int(status);
    }
    if (choice < 18 && is("capture_mode")) {
      auto mode = cudaStreamCaptureMode(say(below(3)));
      return cudaThreadExchangeStreamCaptureMode(&mode);
    }
    if ((choice < 20 || !instance_) && is("instantiate")) {
      cudaGraphExec_t made = nullptr;
      int code = cudaGraphInstantiateWithFlags(&made, graph_, 0);
      if (!code) instance_ = made;
      return code;
    }
    is("graph_launch");
    return cudaGraphLaunch(instance_, stream());
  }

  void end_captures() {
    cudaGraph_t unused;
    for (int round = 0; round < 2; round++)
      for (cudaStream_t it : streams_) cudaStreamEndCapture(it, &unused);
  }

  bool clean_up() {
    void* probe = nullptr;
    bool is_clean = !cudaDeviceSynchronize() && !cudaMalloc(&probe, 1) && !cudaFree(probe);
    cudaHostUnregister(registrable);
    for (int at = 2; at < STREAMS; at++) cudaStreamDestroy(streams_[at]);
    for (cudaEvent_t it : events_) cudaEventDestroy(it);
    return is_clean;
  }

  std::mt19937 random_;
  bool captures_;
  unsigned favourite_;
  cudaStream_t streams_[STREAMS] = {nullptr, cudaStreamPerThread};
  cudaEvent_t events_[EVENTS];
  void* slots_[SLOTS] = {};
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t instance_ = nullptr;
};

void run_from(unsigned* seed, unsigned end) {
  if (cudaMalloc(buffers, BYTES) || cudaMallocManaged(buffers + 1, BYTES) || cudaMallocHost(buffers + 2, BYTES)) exit(2);
  buffers[3] = pageable;
  // Loads the module, which a capture would forbid.
  kernel<<<1, 1>>>();
  cudaMemcpyToSymbol(variable, pageable, 1);
  for (bool is_clean = true; is_clean && *seed < end;) {
    alarm(10);
    Sequence sequence((*seed)++);
    is_clean = sequence.run();
    puts(sequence.text.c_str());
    fflush(stdout);
  }
}

}  // namespace

// A sequence that crashes the driver is left out, and a new process goes on from the next.
int main(int count, char** words) {
  if (count != 3) return fputs("usage: calls FIRST_SEED COUNT\n", stderr), 2;
  auto* seed = static_cast<unsigned*>(mmap(nullptr, 4, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  *seed = atoi(words[1]);
  for (unsigned end = *seed + atoi(words[2]); *seed < end;) {
    if (!fork()) run_from(seed, end), _exit(0);
    int status;
    wait(&status);
    if (WIFEXITED(status) && WEXITSTATUS(status)) return fputs("there is no card\n", stderr), 2;
    if (status) fprintf(stderr, "sequence %u ended with signal %d\n", *seed - 1, WTERMSIG(status));
  }
}
