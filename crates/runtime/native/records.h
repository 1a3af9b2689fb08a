// What the observer remembers of the program.

namespace warpdiff {
namespace {

pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
struct Lock {
  Lock() { pthread_mutex_lock(&mutex); }
  ~Lock() { pthread_mutex_unlock(&mutex); }
};

// A list that stays clear of `operator new`, which a program may have replaced with a CUDA call.
template <class Item>
struct List {
  Item* items;
  size_t length;

  void add(Item item) {
    if ((length & (length - 1)) == 0) items = static_cast<Item*>(realloc(items, (2 * length + 1) * sizeof item));
    items[length++] = item;
  }

  Item* begin() { return items; }
  Item* end() { return items + length; }

  Item* find(Word key) {
    for (size_t at = length; at--;)
      if (items[at].key == key) return items + at;
    return nullptr;
  }
};

struct Kernel {
  Word key, function;
  const char* name;
};

struct Shape {
  Kernel kernel;
  Word grid[3], block[3], shared;
};

struct Failure {
  Word key;
  char* line;
};

struct Pool {
  const char* name;
  Word most, held;
};

struct Allocation {
  Word key, bytes;
  Pool* pool;
  // Whether a call or a launch has named it. Only a capture keeps track.
  bool mentioned;
};

// By its stand-in on the host or, for a managed one, by where its address is kept.
struct Variable {
  Word key, bytes;
  const char* name;
  bool managed;
};

List<Kernel> kernels;
List<Failure> failures;
List<Allocation> allocations;
List<Variable> variables;
Pool device_pool = {"device", 8ul << 30}, managed_pool = {"managed", 1ul << 30}, pinned_pool = {"pinned", 2ul << 30};

// A pointer just past an allocation is its too, unless another starts there.
Allocation* allocation_around(Word address) {
  Allocation* ending = nullptr;
  for (Allocation& it : allocations) {
    if (address - it.key < it.bytes) return &it;
    if (address - it.key == it.bytes && it.bytes) ending = &it;
  }
  return ending;
}

char* note_shape(const char* as, const Shape& it) {
  return note("{%J:{\"count\":%C,\"kernel\":%J,\"grid\":[%U,%U,%U],\"block\":[%U,%U,%U],\"dynamic_shared\":%U}}", as,
              it.kernel.name, it.grid[0], it.grid[1], it.grid[2], it.block[0], it.block[1], it.block[2], it.shared);
}

}  // namespace
}  // namespace warpdiff
