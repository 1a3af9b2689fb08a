// What `shim.py` needs of C.

// They are weak, so that this loads in any process.
#define OF_PYTHON extern "C" __attribute__((weak))
OF_PYTHON void* PyObject_CallFunction(void*, const char*, ...);
OF_PYTHON void* Py_BuildValue(const char*, ...);
OF_PYTHON Word PyLong_AsUnsignedLongMask(void*);
OF_PYTHON void Py_DecRef(void*);
OF_PYTHON int PyGILState_Check();
OF_PYTHON int PyGILState_Ensure();
OF_PYTHON void PyGILState_Release(int);
OF_PYTHON void PyErr_Fetch(void**, void**, void**);
OF_PYTHON void PyErr_Restore(void*, void*, void*);

namespace {

const Word MOST_PYTHON_ENTRIES = 256;

Word (*python_callers)(Word* into);
void* python_dispatcher;
Word python_failures[MOST_PYTHON_ENTRIES];

Word enter_python(Word index, const Word* words) {
  // Python is ending, and our modules may have gone. What is left to do is to free things, which answers None.
  if (!python_callers) return python_failures[index] ? 0 : Word(Py_BuildValue(""));
  void* result = PyObject_CallFunction(python_dispatcher, "kk", index, words);
  if (!result) return python_failures[index];
  Word value = PyLong_AsUnsignedLongMask(result);
  Py_DecRef(result);
  return value;
}

}  // namespace

Callers warpdiff::callers() {
  Callers found = {};
  // Another thread that has the interpreter may be waiting for our lock.
  if (!python_callers || (locks_held && threads > 1 && !PyGILState_Check())) return found;
  int state = PyGILState_Ensure();
  // An array may be freed while an exception is on its way.
  void *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  found.count = python_callers(found.address);
  PyErr_Restore(type, value, traceback);
  PyGILState_Release(state);
  return found;
}

// Each is sixteen bytes long, and passes its index where an exported function passes its name.
asm(".pushsection .text\n.balign 16\npython_entries:\n.set index, 0\n.rept 256\n"
    "mov $index, %r10d\njmp warpdiff_gather\n.balign 16\n.set index, index + 1\n.endr\n.popsection");
extern "C" __attribute__((visibility("hidden"))) char python_entries[];

extern "C" {

void warpdiff_use_python(decltype(python_callers) callers, decltype(mark_lines) mark) {
  python_callers = PyGILState_Ensure ? callers : nullptr, mark_lines = mark;
}

void* warpdiff_python_entry(Word index, Word failure, void* dispatcher) {
  if (index >= MOST_PYTHON_ENTRIES) give_up("Unsupported", "a package has more functions than the emulator stands in for");
  python_dispatcher = dispatcher, python_failures[index] = failure;
  return python_entries + 16 * index;
}

// Whatever this toolkit calls it. The name comes first among the properties.
int warpdiff_properties(cudaDeviceProp* properties, int device) { return cudaGetDeviceProperties(properties, device); }

const char* warpdiff_property_names() {
#define NAME(attribute, field) #attribute "=" #field " "
  return PROPERTIES(NAME) PROPERTIES_BEFORE_13(NAME) PROPERTIES_SINCE_12(NAME);
}

}
