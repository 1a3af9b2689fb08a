// For the unit that has a line for each function of CUDA's headers.

#include "../call.h"

// Weak, so that the shim's own definition of a function wins.
#undef WARPDIFF_FORWARD
#define WARPDIFF_FORWARD(name) \
  asm(".pushsection .rodata\n1: .asciz \"" #name "\"\n.text\n.weak " #name "\n.type " #name ", @function\n" #name ":\n" \
      "lea 1b(%rip), %r10\njmp warpdiff_gather\n.popsection");
