// The loops of kernels.cu in C. Usage: loops NAME N. Prints the least CPU seconds of several runs, and the sum of `out`.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ELEMENTS = 1 << 20, RUNS = 5 };
static float input[ELEMENTS], output[ELEMENTS];

static void matmul(float* out, const float* in, int n) {
  const float *a = in, *b = in + n * n;
  for (int row = 0; row < n; row++)
    for (int col = 0; col < n; col++) {
      float acc = 0;
      for (int k = 0; k < n; k++) acc += a[row * n + k] * b[k * n + col];
      out[row * n + col] = acc;
    }
}

static void reduction(float* out, const float* in, int n) {
  for (int block = 0; block * 256 < n; block++) {
    float part[256];
    for (int t = 0; t < 256; t++) part[t] = block * 256 + t < n ? in[block * 256 + t] : 0;
    for (int half = 128; half > 0; half /= 2)
      for (int t = 0; t < half; t++) part[t] += part[t + half];
    out[block] = part[0];
  }
}

static void scan(float* out, const float* in, int n) {
  for (int first = 0; first < n; first += 256) {
    int part[256];
    for (int t = 0; t < 256; t++) part[t] = first + t < n ? in[first + t] : 0;
    for (int step = 1; step < 256; step *= 2)
      for (int t = 255; t >= step; t--) part[t] += part[t - step];
    for (int t = 0; t < 256 && first + t < n; t++) out[first + t] = part[t];
  }
}

static void divergent(float* out, const float* in, int n) {
  for (int i = 0; i < n; i++) {
    int steps = 0;
    for (unsigned x = i + 1; x != 1; steps++) x = x % 2 ? 3 * x + 1 : x / 2;
    out[i] = steps + in[i];
  }
}

static void transcendental(float* out, const float* in, int n) {
  for (int i = 0; i < n; i++) {
    float x = in[i] + i * 1e-5f;
    out[i] = sinf(x) * expf(-x) + logf(1 + x);
  }
}

static const struct {
  const char* name;
  void (*run)(float*, const float*, int);
} LOOPS[] = {{"matmul", matmul}, {"mma", matmul},          {"wgmma", matmul},
             {"scan", scan},     {"reduction", reduction}, {"divergent", divergent},
             {"transcendental", transcendental}};

int main(int argc, char** argv) {
  for (int i = 0; i < ELEMENTS; i++) input[i] = i % 7;
  for (size_t at = 0; argc == 3 && at < sizeof LOOPS / sizeof *LOOPS; at++) {
    if (strcmp(argv[1], LOOPS[at].name) != 0) continue;
    double least = INFINITY, sum = 0;
    for (int run = 0; run < RUNS; run++) {
      clock_t start = clock();
      LOOPS[at].run(output, input, atoi(argv[2]));
      least = fmin(least, (double)(clock() - start) / CLOCKS_PER_SEC);
    }
    for (int i = 0; i < ELEMENTS; i++) sum += output[i];
    printf("%.9f %.9g\n", least, sum);
    return 0;
  }
  return 2;
}
