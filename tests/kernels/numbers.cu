// targets: 53 80 89 120
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include "harness.h"

#define NEAR(a, b, error) (fabs((double)(a) - (double)(b)) <= (error) * (1 + fabs((double)(b))))

KERNEL(halves) {
  half x = __int2half_rn(T + data[0]), two = __float2half(2);
  half2 pair = __halves2half2(x, __hneg(x)), twos = __half2half2(two);
  CHECK(__half2int_rz(__hfma(x, two, two)) == 2 * T + 2 && __hlt(x, two) == (T < 2) && (float)__hdiv(x, two) == T / 2.0f);
  CHECK(__high2float(__hmul2(pair, twos)) == -2 * T && __low2float(__habs2(__lowhigh2highlow(pair))) == T);
  CHECK(__hbeq2(pair, pair) && __low2float(__hge2(pair, twos)) == (T >= 2) && !__hisnan(x) && (float)__hadd_sat(x, x) == (T > 0));
  CHECK(NEAR((float)hsqrt(x), sqrtf(T), 1e-3) && NEAR((float)hsin(x), sinf(T), 1e-3) && NEAR((float)hlog(__hadd(x, two)), logf(T + 2), 1e-3));
  CHECK(NEAR(__high2float(h2exp(pair)), expf(-T), 1e-3) && NEAR(__low2float(h2rcp(twos)), 0.5, 0) && (float)hfloor(__hdiv(x, two)) == T / 2);
  CHECK((float)__shfl_xor_sync(ALL, x, 1) == (T ^ 1) && (float)__float2half_rd(2049 + data[0]) == 2048 && (float)__double2half(T + 0.5) == T + 0.5f);
#if __CUDA_ARCH__ >= 700
  atomicAdd((half*)data + 9, two);
  atomicAdd((half2*)data + 8, pair);
  __syncthreads();
  CHECK((float)((half*)data)[9] == 64 && __high2float(((half2*)data)[8]) == -496);
#endif
}

#if __CUDA_ARCH__ >= 800
KERNEL(brain_floats) {
  nv_bfloat16 x = __int2bfloat16_rn(T + data[0]), two = __float2bfloat16(2);
  nv_bfloat162 pair = __floats2bfloat162_rn(T, -T), twos = __bfloat162bfloat162(two);
  CHECK(__bfloat162int_rz(x * two + two) == 2 * T + 2 && (x < two) == (T < 2) && (float)__hmax(x, two) == max(T, 2));
  CHECK(__high2float(__hfma2_relu(pair, twos, twos)) == (T ? 0 : 2) && __low2float(pair / twos) == T / 2.0f);
  CHECK(NEAR((float)hexp(-x), expf(-T), 1e-2) && NEAR((float)hrsqrt(x + two), rsqrtf(T + 2), 1e-2) && (float)__ll2bfloat16_rz(257 + data[0]) == 256);
  atomicAdd((nv_bfloat16*)data + 9, two);
  atomicAdd((nv_bfloat162*)data + 8, twos);
  __syncthreads();
  CHECK((float)((nv_bfloat16*)data)[9] == 64 && __high2float(((nv_bfloat162*)data)[8]) == 64);
}
#endif

KERNEL(eight_bit_floats) {
  float x = T % 16 + data[0];
  CHECK((float)__nv_fp8_e4m3(x) == x && (float)__nv_fp8_e4m3(1000 + x) == 448 && (float)__nv_fp8_e5m2(9 + data[0]) == 8);
  float4 back = (float4)__nv_fp8x4_e4m3(make_float4(x, -x, x / 4, 17));
  CHECK(back.x == x && back.y == -x && back.z == x / 4 && back.w == 16);
}

KERNEL(single_against_double) {
  float x = 0.03f * T + 0.02f + data[0];
#define BOTH(function) CHECK(NEAR(function##f(x), function((double)x), 2e-6))
  BOTH(tan); BOTH(asin); BOTH(atanh); BOTH(cosh); BOTH(tanh); BOTH(expm1); BOTH(log1p); BOTH(exp10); BOTH(log2);
  BOTH(erf); BOTH(erfcinv); BOTH(tgamma); BOTH(lgamma); BOTH(rcbrt); BOTH(sinpi); BOTH(normcdf); BOTH(j0);
  CHECK(NEAR(atan2f(x, -3), atan2(x, -3.0), 1e-6) && NEAR(powf(x, 2.5f), pow(x, 2.5), 1e-6) && NEAR(hypotf(x, 2), hypot(x, 2.0), 1e-6));
  CHECK(fmodf(x * 1e9f, 7) == fmod(x * 1e9f, 7.0) && NEAR(cosf(x * 1e20f), cos((double)(x * 1e20f)), 1e-6) && llround(x + 2.5) == 3);
  CHECK(NEAR(__expf(x), expf(x), 1e-5) && NEAR(__tanf(x), tanf(x), 1e-5) && NEAR(__fdividef(1, x), __frcp_rd(x), 1e-6));
  int exponent;
  float fraction = frexpf(x, &exponent);
  CHECK(ldexpf(fraction, exponent) == x && __fadd_ru(1, x * 1e-20f) == nextafterf(1, 2) && __dmul_rd(x, 0.1) <= __dmul_ru(x, 0.1));
}

KERNEL(integer_intrinsics) {
  unsigned x = 0x80FF0100u + T + data[0];
  CHECK(__brev(__brev(x)) == x && __clzll(x) == 32 && __ffsll(1ll << 32 + T) == 33 + T && __byte_perm(x, 0, 0x0123) >> 24 == T);
  CHECK(__vaddus4(x, 0x01010101) == x + 0x01000101 && __vsadu4(x, 0) == 384 + T && __vcmpgts2(x, 0) == 0xffff && __vabsss4(x) >> 24 == 127);
  CHECK(__funnelshift_r(x, x, 8) >> 24 == T && __mul24(-3, T) == -3 * T && __rhadd(T, 4) == (T + 5) / 2 && __usad(T, 40, 1) == 41 - T);
  long long wide = -(1ll << 40) - T - data[0];
  CHECK(wide / (T + 3) * (T + 3) + wide % (T + 3) == wide && __mul64hi(wide, wide) == 65536 && (short)x / (short)(T + 1) == (256 + T) / (T + 1));
#if __CUDA_ARCH__ >= 610
  CHECK(__dp4a((int)x, 0x01010101, 5) == T - 123);
#endif
}
