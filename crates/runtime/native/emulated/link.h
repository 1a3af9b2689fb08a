// The conversation with the device's process. The shim sends a call as raw words, then does what it is told until it
// is told to return. `link.rs` is the other end, and generates `protocol.h`.
//
// It runs inside signal handlers and in programs that have replaced `operator new` with a CUDA call, so it uses neither
// the heap nor the C library's wrappers of system calls.

namespace {

const int INHERITED_CHANNEL = 3;
const size_t BUFFER_BYTES = 64 << 10;

pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
int channel = -1;
__thread int locks_held;
struct Lock {
  Lock() { pthread_mutex_lock(&mutex), locks_held++; }
  ~Lock() { locks_held--, pthread_mutex_unlock(&mutex); }
};

struct Buffer {
  char bytes[BUFFER_BYTES];
  size_t start, end;
} outgoing, incoming;

size_t transfer(long direction, char* bytes, size_t length) {
  long done;
  if (channel < 0) channel = open_channel();
  do done = syscall(direction, channel, bytes, length);
  while (done < 0 && errno == EINTR);
  if (done <= 0) give_up("NotRun", "the program lost its channel to the emulator");
  return done;
}

void flush() {
  for (size_t at = 0; at < outgoing.end;) at += transfer(SYS_write, outgoing.bytes + at, outgoing.end - at);
  outgoing.end = 0;
}

// A bad host pointer crashes here, as it would in NVIDIA's copy.
void send(const void* bytes, size_t length) {
  for (size_t at = 0, part; at < length; at += part) {
    if (outgoing.end == BUFFER_BYTES) flush();
    part = std::min(length - at, BUFFER_BYTES - outgoing.end);
    memcpy(outgoing.bytes + outgoing.end, static_cast<const char*>(bytes) + at, part);
    outgoing.end += part;
  }
}

void begin(Message kind, size_t length) {
  Word header[] = {kind, length};
  send(header, sizeof header);
}

void send_bytes(const void* bytes, size_t length) { begin(BYTES, length), send(bytes, length); }

// Hands `take` the next bytes as they come, each piece with its offset.
template <class Take>
void receive_with(size_t length, Take take) {
  for (size_t at = 0, part; at < length; at += part) {
    if (incoming.start == incoming.end) {
      flush();
      incoming.start = 0, incoming.end = transfer(SYS_read, incoming.bytes, BUFFER_BYTES);
    }
    part = std::min(length - at, incoming.end - incoming.start);
    incoming.start += part;
    take(at, incoming.bytes + incoming.start - part, part);
  }
}

void receive(void* into, size_t length) {
  receive_with(length, [&](size_t at, const char* bytes, size_t part) { memcpy(static_cast<char*>(into) + at, bytes, part); });
}

// What the device tells the shim to do. `length` bytes follow.
struct Instruction {
  Word action, word[4], length;
};

// Sends a call and answers the instruction to return.
Instruction exchange(const char* name, const Word* words, size_t count, const Callers& from, bool in_chevrons = false);

Instruction exchange(const char* name, std::initializer_list<Word> words) {
  return exchange(name, words.begin(), words.size(), callers());
}

}  // namespace
