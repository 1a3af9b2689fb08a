// The program's clocks and sources of chance. A seed taken from one is the same in every run, so that runs can be
// compared. In the varied run the fine clocks race ahead, so that every line which holds a timing is known.

#include <stdlib.h>
#include <sys/time.h>
#include <time.h>

extern "C" decltype(clock_gettime) __real_clock_gettime;

namespace {

const long NANOSECONDS = 1000000000, FIRST_SECOND = 1700000000;

long reading(clockid_t clock) {
  timespec now = {};
  __real_clock_gettime(clock, &now);
  return now.tv_sec * NANOSECONDS + now.tv_nsec;
}

// Uneven steps, so that ratios of timings change too.
long skew() {
  static bool varied = getenv("WARPDIFF_VARIED");
  static long readings, total;
  if (!varied) return 0;
  long step = __atomic_add_fetch(&readings, 1, __ATOMIC_RELAXED) % 7;
  return __atomic_add_fetch(&total, 1111111111 + step * 131313131, __ATOMIC_RELAXED);
}

// Its first reading is zero.
long since_first(long* start, long now) {
  long unset = 0;
  __atomic_compare_exchange_n(start, &unset, now, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return now - *start;
}

long fine_time(long* start) { return FIRST_SECOND * NANOSECONDS + since_first(start, reading(CLOCK_MONOTONIC) + skew()); }

}  // namespace

extern "C" {

time_t __wrap_time(time_t* copy) {
  static long start;
  time_t now = FIRST_SECOND + since_first(&start, reading(CLOCK_MONOTONIC)) / NANOSECONDS;
  return copy ? *copy = now : now;
}

int __wrap_gettimeofday(timeval* time, void*) {
  static long start;
  long now = fine_time(&start);
  if (time) *time = {now / NANOSECONDS, now % NANOSECONDS / 1000};
  return 0;
}

clock_t __wrap_clock() {
  static long start;
  return 1000 + since_first(&start, reading(CLOCK_PROCESS_CPUTIME_ID) + skew()) / (NANOSECONDS / CLOCKS_PER_SEC);
}

int __wrap_clock_gettime(clockid_t clock, timespec* time) {
  long now = reading(clock) + skew();
  *time = {now / NANOSECONDS, now % NANOSECONDS};
  return 0;
}

// std::chrono::system_clock::now
long __wrap__ZNSt6chrono3_V212system_clock3nowEv() {
  static long start;
  return fine_time(&start);
}

// std::chrono::steady_clock::now
long __wrap__ZNSt6chrono3_V212steady_clock3nowEv() { return reading(CLOCK_MONOTONIC) + skew(); }

// std::random_device::operator()
unsigned __wrap__ZNSt13random_device9_M_getvalEv() {
  static unsigned long state;
  unsigned long value = __atomic_add_fetch(&state, 0x9E3779B97F4A7C15, __ATOMIC_RELAXED);
  return (value ^ value >> 31) * 0xBF58476D1CE4E5B9 >> 32;
}

}
