// The parts of the driver's binary interface that need the host: its files, and the addresses of our own functions.

namespace {

int entry_point_for(const char* name, Function** function, Word version, Word flags, int* status) {
  const int SYMBOL_NOT_FOUND = 1;
  // The device knows which of a function's versions that release means.
  char symbol[128] = {};
  exchange("warpdiffSymbol", {Word(name), version, Word(symbol)});
  const Word PER_THREAD_STREAM = 2;
  size_t length = strlen(symbol);
  Lock lock;
  *function = nullptr;
  for (const char* twin : {"_ptsz", "_ptds"})
    if (flags & PER_THREAD_STREAM && !*function) strcpy(symbol + length, twin), *function = entry_point_named(symbol);
  symbol[length] = 0;
  if (!*function) *function = entry_point_named(symbol);
  if (status) *status = *function ? 0 : SYMBOL_NOT_FOUND;
  return 0;
}

// Calls `use` with a file's bytes, which a zero ends.
template <class Use>
int with_file(const char* path, Use use) {
  const int FILE_NOT_FOUND = 301;
  FILE* file = fopen(path, "rb");
  if (!file) return FILE_NOT_FOUND;
  fseek(file, 0, SEEK_END);
  size_t size = std::max(ftell(file), 0L);
  rewind(file);
  char* bytes = map_pages(0, size + 1);
  size = fread(bytes, 1, size, file);
  fclose(file);
  int code = use(Word(bytes), size);
  munmap(bytes, size + 1);
  return code;
}

}  // namespace

extern "C" {

int cuGetProcAddress(const char* name, Function** function, int version, Word flags) {
  const int NOT_FOUND = 500;
  return entry_point_for(name, function, version, flags, nullptr), *function ? 0 : NOT_FOUND;
}

int cuGetProcAddress_v2(const char* name, Function** function, int version, Word flags, int* status) {
  return entry_point_for(name, function, version, flags, status);
}

// The headers declare these in several ways. Before CUDA 12 there is no `found`.
#define ENTRY_POINT_QUERY(symbol, version, ...) \
  int symbol##_(const char* name, Function** function, __VA_ARGS__, int* found) asm(#symbol); \
  int symbol##_(const char* name, Function** function, __VA_ARGS__, int* found) { \
    return entry_point_for(name, function, version, flags, CUDART_VERSION >= 12000 ? found : nullptr); \
  }
ENTRY_POINT_QUERY(cudaGetDriverEntryPoint, CUDART_VERSION, Word flags)
ENTRY_POINT_QUERY(cudaGetDriverEntryPoint_ptsz, CUDART_VERSION, Word flags)
ENTRY_POINT_QUERY(cudaGetDriverEntryPointByVersion, version, unsigned version, Word flags)
ENTRY_POINT_QUERY(cudaGetDriverEntryPointByVersion_ptsz, version, unsigned version, Word flags)

int cuModuleLoad(Word module, const char* path) {
  return with_file(path, [&](Word image, Word) { return forward("cuModuleLoadData", {module, image}); });
}

int cuLibraryLoadFromFile(Word library, const char* path) {
  return with_file(path, [&](Word image, Word) { return forward("cuLibraryLoadData", {library, image}); });
}

int cuLinkAddFile_v2(Word link, Word kind, const char* path) {
  return with_file(path, [&](Word image, Word size) { return forward("cuLinkAddData", {link, kind, image, size}); });
}

}
