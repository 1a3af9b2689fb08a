// What nvcc's generated code registers. PyTorch alone has tens of thousands of kernels, so the device hears of one only
// when it asks.

namespace {

struct Registration {
  Word symbol, fatbin, name;
}* registrations;
size_t registration_count;

void add_registration(const Registration& it) {
  const size_t AT_ONCE = 4096;
  Lock lock;
  if (registration_count % AT_ONCE == 0)
    registrations = static_cast<Registration*>(realloc(registrations, (registration_count + AT_ONCE) * sizeof it));
  if (!registrations) give_up("Unsupported", "there is no room to register the process's kernels");
  registrations[registration_count++] = it;
}

// A library may have been loaded where another was, so the latest counts.
void send_registration(Word symbol) {
  for (size_t at = registration_count; at--;)
    if (registrations[at].symbol == symbol) return send_bytes(registrations + at, sizeof *registrations);
  begin(BYTES, 0);
}

}  // namespace

extern "C" {

void* __cudaRegisterFatBinary(void* fatbin) { return fatbin; }
void __cudaRegisterFunction(Word fatbin, Word stub, Word, Word name) { add_registration({stub, fatbin, name}); }
void __cudaRegisterVar(Word fatbin, Word variable, Word, Word name) { add_registration({variable, fatbin, name}); }

}
