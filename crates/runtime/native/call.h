// A call of the CUDA API, seen as machine words. No function there takes a float, and none takes more words than
// these, so one signature forwards them all: surplus words are read from the caller's frame and ignored.
#pragma once

#include <initializer_list>

namespace warpdiff {

typedef unsigned long Word;

#define WARPDIFF_WORDS(each) \
  each(0), each(1), each(2), each(3), each(4), each(5), each(6), each(7), each(8), each(9), each(10), each(11), \
  each(12), each(13), each(14), each(15), each(16), each(17), each(18), each(19), each(20), each(21), each(22), each(23)
#define WARPDIFF_PARAMETER(index) warpdiff::Word word##index
#define WARPDIFF_ARGUMENT(index) word##index

typedef int Function(WARPDIFF_WORDS(WARPDIFF_PARAMETER));

struct Call {
  const char* name;
  // Null where the runtime lacks it.
  Function* real;
  Word word[24];
};

// What the observer does around each kind of call. `imports.rs` says which function is of which kind.
typedef int Watch(const Call&);
Watch plain, unchecked, last_error, poll_work, elapsed, copy_or_fill, in_stream, reset;
Watch query, device_count, select_device, attribute, properties, peer_access, enable_peer;
Watch allocate, allocate_pitched, allocate_box, allocate_managed, allocate_pinned, allocate_opaque, pin, release;
Watch register_kernel, register_variable, register_managed_variable;
Watch get_kernel, pop_configuration, launch, launch_extended, kernel_node, allocation_node, any_node, launch_graph;

// Whether the program was built so that each thread has a default stream of its own.
extern const bool per_thread_streams;
// Whether it uses a library whose calls the observer does not see.
extern const bool calls_unseen;

template <class Argument>
Word bits_of(Argument given) {
  Word bits = 0;
  __builtin_memcpy(&bits, &given, sizeof given);
  return bits;
}

// Sends a call to the emulated device.
int forward(const char* name, std::initializer_list<Word> words);

}  // namespace warpdiff

#define WARPDIFF_WATCH(import, name, watch) \
  extern "C" warpdiff::Function __real_##import __attribute__((weak)); \
  extern "C" int __wrap_##import(WARPDIFF_WORDS(WARPDIFF_PARAMETER)) { \
    return warpdiff::watch({name, __real_##import, {WARPDIFF_WORDS(WARPDIFF_ARGUMENT)}}); \
  }

// Weak, so that the shim's own definition of a function wins.
#define WARPDIFF_FORWARD(import) \
  extern "C" __attribute__((weak)) int import(WARPDIFF_WORDS(WARPDIFF_PARAMETER)) { \
    return warpdiff::forward(#import, {WARPDIFF_WORDS(WARPDIFF_ARGUMENT)}); \
  }
