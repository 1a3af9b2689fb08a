// The shim as a program is linked with it.

#include "shim.h"

namespace {

int open_channel() { return INHERITED_CHANNEL; }

// The program tells the device of each as it starts.
void send_registration(Word) { begin(BYTES, 0); }

// A function of the driver that is asked for by name gets the next of these.
const int MOST_ENTRY_POINTS = 64;
char entry_names[MOST_ENTRY_POINTS][64];

template <int INDEX>
int entry_point(WARPDIFF_WORDS(WARPDIFF_PARAMETER)) {
  return forward(entry_names[INDEX], {WARPDIFF_WORDS(WARPDIFF_ARGUMENT)});
}

template <int INDEX>
Function* entry_point_from(const char* name) {
  if (!*entry_names[INDEX]) snprintf(entry_names[INDEX], sizeof *entry_names, "%s", name);
  return strcmp(entry_names[INDEX], name) ? entry_point_from<INDEX + 1>(name) : entry_point<INDEX>;
}

template <>
Function* entry_point_from<MOST_ENTRY_POINTS>(const char*) {
  give_up("Unsupported", "the program asks for more of the driver's functions than the emulator hands out");
}

Function* entry_point_named(const char* name) { return entry_point_from<0>(name); }

}  // namespace

void warpdiff::settle() { exchange("warpdiffSettle", {}); }

void warpdiff::note_bad_address(Word address) { note("{\"crashed_at\":%U}", address); }

// The emulator already has the program's PTX.
extern "C" void** __cudaRegisterFatBinary(void*) {
  static void* handle;
  return &handle;
}
