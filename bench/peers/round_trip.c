// Prints the seconds that one process takes to send another a few bytes and have them back.
#include <stdio.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { TRIPS = 10000 };

int main(void) {
  int ends[2];
  char bytes[64] = {0};
  struct timespec start, end;
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) return 1;
  if (fork() == 0) {
    close(ends[0]);
    while (read(ends[1], bytes, sizeof bytes) > 0 && write(ends[1], bytes, sizeof bytes) > 0) {}
    return 0;
  }
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int trip = 0; trip < TRIPS; trip++)
    if (write(ends[0], bytes, sizeof bytes) < 0 || read(ends[0], bytes, sizeof bytes) <= 0) return 1;
  clock_gettime(CLOCK_MONOTONIC, &end);
  printf("%.9f\n", (end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) * 1e-9) / TRIPS);
}
