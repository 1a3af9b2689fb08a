// How a call reaches us. Thousands of functions are exported, so each is two instructions: see `exports.h`.

// It takes the name in r10, and puts the arguments that came in registers side by side. A float is returned as its bits.
asm(".pushsection .text\n.globl warpdiff_gather\n.hidden warpdiff_gather\nwarpdiff_gather:\n.cfi_startproc\n"
    "push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset %rbp, -16\nmov %rsp, %rbp\n.cfi_def_cfa_register %rbp\n"
    "push %r9\npush %r8\npush %rcx\npush %rdx\npush %rsi\npush %rdi\n"
    "mov %r10, %rdi\nmov %rsp, %rsi\nlea 16(%rbp), %rdx\ncall warpdiff_enter\nmovq %rax, %xmm0\n"
    "leave\n.cfi_def_cfa %rsp, 8\nret\n.cfi_endproc\n.popsection");

extern "C" __attribute__((visibility("hidden"))) Word warpdiff_enter(const char* name, const Word* in_registers, const Word* on_stack) {
  const int IN_REGISTERS = 6;
  Word word[sizeof(Call::word) / sizeof(Word)];
  std::copy_n(on_stack, std::size(word) - IN_REGISTERS, std::copy_n(in_registers, IN_REGISTERS, word));
  if (Word(name) < MOST_PYTHON_ENTRIES) return enter_python(Word(name), word);
  // Packages ask these questions often, and never need a line for them.
  bool is_question = strstr(name, "Get") || strstr(name, "Attribute");
  const Callers* from = chevrons;
  chevrons = nullptr;
  return exchange(name, word, std::size(word), from ? *from : is_question ? Callers{} : callers(), from).word[0];
}

namespace {

Function* entry_point_named(const char* name) {
  static void* own = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  return reinterpret_cast<Function*>(dlsym(own, name));
}

}  // namespace
