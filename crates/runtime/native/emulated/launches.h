// A `<<<>>>` of a kernel that has been launched before. The device has said how large its arguments are, so they go
// with the call. It has no result, so the host need not wait for it, unless the device may need the host meanwhile.

namespace {

const int KNOWN_KERNELS = 251, FUNCTION_WORD = 0, ARGUMENTS_WORD = 5;

struct KnownKernel {
  Word function, count;
  bool may_post;
  unsigned sizes[MOST_KNOWN_PARAMETERS];

  size_t bytes() const {
    size_t total = 0;
    for (Word at = 0; at < count; at++) total += sizes[at];
    return total;
  }
} known_kernels[KNOWN_KERNELS];

void receive_kernel(Word function, bool may_post, size_t length) {
  KnownKernel& it = known_kernels[function % KNOWN_KERNELS];
  it.function = function, it.may_post = may_post, it.count = length / sizeof *it.sizes;
  receive(it.sizes, length);
}

const KnownKernel* known_kernel(const Word* words) {
  const KnownKernel& it = known_kernels[words[FUNCTION_WORD] % KNOWN_KERNELS];
  return it.function && it.function == words[FUNCTION_WORD] ? &it : nullptr;
}

// They are copies on the stack, which may be registered memory too.
void send_arguments(const KnownKernel& kernel, const Word* words) {
  auto* arguments = reinterpret_cast<void* const*>(words[ARGUMENTS_WORD]);
  for (Word at = 0; at < kernel.count; at++)
    lift(Word(arguments[at]), Word(arguments[at]) + kernel.sizes[at]), send(arguments[at], kernel.sizes[at]);
}

}  // namespace
