// CUDA for a process whose device is the emulator. It knows no rule of CUDA: each call goes to the device's process as
// it is. It is compiled against the process's own toolkit, whose structures change between releases.

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "../call.h"
#include "../journal.h"
#include "protocol.h"

using namespace warpdiff;

extern "C" decltype(sleep) __real_sleep;

// These differ between a program that is linked with the shim, and a process that loads it.
namespace {
int open_channel();
void send_registration(Word symbol);
Function* entry_point_named(const char* name);
}

// Each part builds on those before it.
#include "link.h"
#include "mirrors.h"
#include "watchpoints.h"
#include "launches.h"
#include "actions.h"
#include "cudart.h"
#include "driver.h"
#include "nvrtc.h"
