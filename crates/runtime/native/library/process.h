// The process's channel to its device, and its journal.

namespace {

// The worker gives a channel to the script's first process alone.
__attribute__((constructor)) void claim_channel() {
  char own[24];
  snprintf(own, sizeof own, "%d", getpid());
  if (getenv("WARPDIFF_SCRIPT")) setenv("WARPDIFF_OWNER", own, false);
}

void forget_channel() {
  channel = -1, outgoing.end = incoming.start = incoming.end = 0;
  mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

int open_channel() {
  pthread_atfork(nullptr, nullptr, forget_channel);
  const char *path = getenv("WARPDIFF_DEVICE"), *owner = getenv("WARPDIFF_OWNER");
  if (!path && owner && atoi(owner) == getpid()) return INHERITED_CHANNEL;
  if (!path) give_up("Unsupported", "a second process of the script uses the device, and the emulator serves one");
  sockaddr_un address = {AF_UNIX, {}};
  snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
  int opened = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (connect(opened, reinterpret_cast<sockaddr*>(&address), sizeof address)) give_up("NotRun", "the emulated device has gone");
  return opened;
}

// The file name of the library that has this code.
const char* library_at(void* code) {
  Dl_info found;
  return dladdr(code, &found) ? basename(found.dli_fname) : "a library";
}

}  // namespace

Progress& warpdiff::progress() {
  static Progress unread;
  return unread;
}

void warpdiff::give_up(const char* how, const char* format, ...) {
  char why[1000];
  va_list values;
  va_start(values, format);
  vsnprintf(why, sizeof why, format, values);
  va_end(values);
  dprintf(open(getenv("WARPDIFF_JOURNAL"), O_WRONLY | O_APPEND), "{\"end\":{\"%s\":\"%s\"}}\n", how, why);
  fflush(stdout);
  _exit(1);
}

extern "C" {

unsigned __real_sleep(unsigned seconds) { return sleep(seconds); }

// Waits for the device, if this process has used it.
void warpdiff_settle() {
  if (channel >= 0) exchange("warpdiffFinish", {});
}

// Only NVIDIA's own code asks for these tables, which are not documented. Its compilers, and the library that
// lists the machine's cards, do without them.
int cuGetExportTable(const void**, const void*) {
  const char* library = library_at(__builtin_return_address(0));
  for (const char* name : {"libnvrtc", "libnvJitLink", "libnvvm", "libnvfatbin", "libnvidia-ml"})
    if (strstr(library, name)) return cudaErrorNotSupported;
  return forward("warpdiffStaticRuntime", {Word(library)});
}

// Without its cache PyTorch frees each tensor so. With it, as on a card, nothing waits for that.
cudaError_t cudaFree(void* pointer) {
  bool is_torch = !strcmp(library_at(__builtin_return_address(0)), "libc10_cuda.so");
  return cudaError_t(forward(is_torch ? "warpdiffRelease" : "cudaFree", {Word(pointer)}));
}

}
