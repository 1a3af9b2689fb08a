// The program's start, its end, and its dealings with the system. The sandbox refuses what it must whatever happens
// here. This only names the refusal, so that it is not taken for the program's own bug.

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "journal.h"

using namespace warpdiff;

namespace {

// Less than this might have been had on the reporter's machine.
const size_t BEYOND_ANY_HOST = size_t(1) << 40;

void note_crash(int signal, siginfo_t* cause, void*) {
  auto address = reinterpret_cast<unsigned long>(cause->si_addr);
  note("{\"touched\":%J}", owner_of(address));
  raise(signal);
}

__attribute__((constructor(102))) void start() {
  // As on the reporter's terminal, so that a crash loses no line.
  setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  struct sigaction action = {};
  action.sa_sigaction = note_crash;
  action.sa_flags = SA_SIGINFO | SA_RESETHAND;
  sigaction(SIGSEGV, &action, nullptr);
}

void not_opened(const char* path) {
  int why = errno;
  static bool noted;
  if (!path || !strncmp(path, "/proc/", 6) || !strncmp(path, "/sys/", 5)) return;
  if (why == EACCES) give_up("Stopped", "the program opens %s, and the sandbox allows only the program's own folder", path);
  if (why == ENOENT && !noted) noted = note("{\"missing\":%J}", path);
  errno = why;
}

// The driver opens files too, and expects some to be absent.
bool is_the_programs(void* code) {
  Dl_info caller, own;
  if (!dladdr(code, &caller) || !dladdr(reinterpret_cast<void*>(start), &own)) return false;
  return caller.dli_fbase == own.dli_fbase || strstr(caller.dli_fname, "libstdc++");
}

FILE* open_stream(const char* path, const char* mode, void* caller) {
  static auto next = reinterpret_cast<decltype(&fopen)>(dlsym(RTLD_NEXT, "fopen"));
  FILE* file = next(path, mode);
  int why = errno;
  if (!file && is_the_programs(caller)) errno = why, not_opened(path);
  errno = why;
  return file;
}

void* granted(void* memory, size_t bytes) {
  if (memory || !bytes || bytes >= BEYOND_ANY_HOST) return memory;
  give_up("Stopped", "the program asks for %zu MiB of host memory, which is more than the sandbox allows", bytes >> 20);
}

}  // namespace

extern "C" {

int __real_main(int, char**, char**);
[[noreturn]] void __real_exit(int);
int __real_open(const char*, int, int);
void* __real_malloc(size_t);
void* __real_calloc(size_t, size_t);

int __wrap_main(int count, char** arguments, char** environment) {
  int status = __real_main(count, arguments, environment);
  settle();
  return status;
}

void __wrap_exit(int status) {
  settle();
  __real_exit(status);
}

// Defined rather than wrapped, so that the C++ library's streams come here too.
FILE* fopen(const char* path, const char* mode) { return open_stream(path, mode, __builtin_return_address(0)); }
FILE* fopen64(const char* path, const char* mode) { return open_stream(path, mode, __builtin_return_address(0)); }

int __wrap_open(const char* path, int flags, int mode) {
  int file = __real_open(path, flags, mode);
  if (file < 0) not_opened(path);
  return file;
}

void* __wrap_malloc(size_t bytes) { return granted(__real_malloc(bytes), bytes); }
void* __wrap_calloc(size_t count, size_t size) { return granted(__real_calloc(count, size), count * size); }

int __wrap_fork() { give_up("Stopped", "the program starts another process, which the sandbox does not allow"); }
int __wrap_vfork() { return __wrap_fork(); }
int __wrap_socket() { give_up("Stopped", "the program opens a socket, which the sandbox does not allow"); }

}
