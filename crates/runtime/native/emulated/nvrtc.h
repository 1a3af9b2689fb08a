// NVRTC is the real one. The emulator needs lines and PTX, so a cubin that it gives is made to carry its PTX, as
// `images.rs` reads it.

namespace {

// Python's, which finds a source's lines in the script.
const char* (*mark_lines)(const char* source);

template <class... Arguments>
int nvrtc(const char* name, Arguments... arguments) {
  void* real = dlsym(RTLD_NEXT, name);
  // A package loads it for itself alone.
  for (const char* library : {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"})
    if (void* loaded = real ? nullptr : dlopen(library, RTLD_NOW | RTLD_NOLOAD)) real = dlsym(loaded, name);
  if (!real) give_up("Unsupported", "%s is called, and NVRTC is not loaded", name);
  return reinterpret_cast<int (*)(Arguments...)>(real)(arguments...);
}

}  // namespace

extern "C" {

int nvrtcCreateProgram(Word program, const char* source, Word name, Word count, Word headers, Word names) {
  return nvrtc(__func__, program, source && mark_lines ? mark_lines(source) : source, name, count, headers, names);
}

int nvrtcCompileProgram(Word program, int count, const char** options) {
  const int MOST_OPTIONS = 256;
  // Lines in LTO-IR would keep it from being linked with Numba's.
  auto is_left = [](const char* it) { return !strcmp(it, "-G") || strstr(it, "-device-debug") || strstr(it, "-dl"); };
  if (count < 0 || count >= MOST_OPTIONS || (count && !options) || std::any_of(options, options + count, is_left))
    return nvrtc(__func__, program, count, options);
  const char* all[MOST_OPTIONS] = {"-lineinfo"};
  std::copy_n(options, count, all + 1);
  return nvrtc(__func__, program, count + 1, all);
}

int nvrtcGetCUBINSize(Word program, size_t* size) {
  size_t ptx = 0;
  int code = nvrtc(__func__, program, size);
  if (!code && *size && !nvrtc("nvrtcGetPTXSize", program, &ptx)) *size += ptx;
  return code;
}

int nvrtcGetCUBIN(Word program, char* cubin) {
  size_t size = 0, ptx = 0;
  int code = nvrtc(__func__, program, cubin);
  nvrtc("nvrtcGetCUBINSize", program, &size), nvrtc("nvrtcGetPTXSize", program, &ptx);
  if (!code && size && ptx && !nvrtc("nvrtcGetPTX", program, cubin + size)) cubin[11] = 'W', memcpy(cubin + 12, &size, 4);
  return code;
}

}
