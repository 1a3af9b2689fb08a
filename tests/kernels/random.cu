// targets: 75
#include <curand_kernel.h>
#include "harness.h"

// The known answer for a zero key and counter, from Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3".
KERNEL(philox_gives_its_known_answer) {  // block=1
  curandStatePhilox4_32_10_t state;
  curand_init(0, 0, 0, &state);
  uint4 bits = curand4(&state);
  CHECK(bits.x == 0x6627e8d5 && bits.y == 0xe169c58d && bits.z == 0xbc57ac4c && bits.w == 0x9b00dbd8);
}

KERNEL(skipping_ahead_equals_drawing) {  // block=4
  curandState drawn, skipped;
  curand_init(7, T, 0, &drawn);
  curand_init(7, T, 10, &skipped);
  for (int draw = 0; draw < 10; draw++) curand(&drawn);
  CHECK(curand_normal(&drawn) == curand_normal(&skipped));
}
