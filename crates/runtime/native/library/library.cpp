// The shim as a shared library, libcuda.so.1, for a process that we did not link: a script, or a command of the user's.
// It is preloaded, so its functions come before those of NVIDIA's runtime and libraries too. It does nothing until one
// is called, since every child of that process loads it as well.

#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "../emulated/shim.h"

// Each part builds on those before it.
#include "process.h"
#include "python.h"
#include "registrations.h"
#include "symbols.h"
