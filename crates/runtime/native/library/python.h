// What `shim.py` needs of C. Python's own functions come as pointers, so that this loads in any process.

namespace {

const Word MOST_PYTHON_ENTRIES = 256;

Word (*python_callers)(Word* into);
int (*holds_interpreter)();

struct {
  void* function;
  void* (*call)(void*, const char*, ...);
  Word (*as_word)(void*);
  void (*release)(void*);
  Word failures[MOST_PYTHON_ENTRIES];
} python;

Word enter_python(Word index, const Word* words) {
  void* result = python.call(python.function, "kk", index, words);
  if (!result) return python.failures[index];
  Word value = python.as_word(result);
  python.release(result);
  return value;
}

}  // namespace

Callers warpdiff::callers() {
  Callers found = {};
  // A thread that has the interpreter may be waiting for our lock.
  if (python_callers && (!locks_held || holds_interpreter())) found.count = python_callers(found.address);
  return found;
}

// Each is sixteen bytes long, and passes its index where an exported function passes its name.
asm(".pushsection .text\n.balign 16\npython_entries:\n.set index, 0\n.rept 256\n"
    "mov $index, %r10d\njmp warpdiff_gather\n.balign 16\n.set index, index + 1\n.endr\n.popsection");
extern "C" __attribute__((visibility("hidden"))) char python_entries[];

extern "C" {

void warpdiff_use_python(decltype(python_callers) callers, decltype(mark_lines) mark, decltype(holds_interpreter) holds) {
  python_callers = callers, mark_lines = mark, holds_interpreter = holds;
}

void* warpdiff_python_entry(Word index, Word failure, void* function, decltype(python.call) call, decltype(python.as_word) as_word,
                            decltype(python.release) release) {
  if (index >= MOST_PYTHON_ENTRIES) give_up("Unsupported", "a package has more functions than the emulator stands in for");
  python.function = function, python.call = call, python.as_word = as_word, python.release = release;
  python.failures[index] = failure;
  return python_entries + 16 * index;
}

// Whatever this toolkit calls it. The name comes first among the properties.
int warpdiff_properties(cudaDeviceProp* properties, int device) { return cudaGetDeviceProperties(properties, device); }

const char* warpdiff_property_names() {
#define NAME(attribute, field) #attribute "=" #field " "
  return PROPERTIES(NAME) PROPERTIES_BEFORE_13(NAME) PROPERTIES_SINCE_12(NAME);
}

}
