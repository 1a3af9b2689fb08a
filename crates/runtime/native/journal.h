// What the run did, as lines of JSON in a mapped file: writing one takes no system call, so the program's timing
// stays its own, and whatever was written outlives a crash. `journal.rs` reads it.
#pragma once

namespace warpdiff {

// Appends a line and returns it. `%J` is a string as JSON, `%U` an unsigned long, and `%C` a counter that starts at 0.
char* note(const char* format, ...);

// Adds one to the line's counter with this index.
void count(char* line, int index);

// Marks the call that the program is in, or null for none, so that a timeout can tell a hang from slow host code.
void waiting_in(const char* call);

// Ends the run. `how` names a variant of `End`.
[[noreturn]] void give_up(const char* how, const char* format, ...) __attribute__((format(printf, 2, 3)));

// Waits for the device, so that a fault shows even if the program never does.
void settle();

// "device" if the address lies in memory that only kernels may touch, else "host".
const char* owner_of(unsigned long address);

// The emulated runtime's account of the error that it last returned. NVIDIA's gives none.
const char* explanation() __attribute__((weak));

}  // namespace warpdiff
