// cuBLAS, cuBLASLt, cuFFT and cuRAND beside a kernel. The argument chooses a mistake.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cufft.h>
#include <curand.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum Mistake { NONE, OVERRUN, REFUSED, RACE, UNSET, TRANSPOSED, EXACT, USAGE };
const int N = 32, COUNT = N * N, BYTES = COUNT * sizeof(float);

__global__ void halve(float* values) { values[threadIdx.x] /= 2; }

int main(int, char** argv) {
  auto has = [&](Mistake mistake) { return atoi(argv[1]) == mistake; };
  if (has(USAGE)) return puts("Usage: math MISTAKE"), 1;
  static float a[COUNT], b[COUNT], c[COUNT];
  float *A, *B, *C, one = 1, zero = 0;
  cudaMalloc(&A, BYTES);
  cudaMalloc(&B, BYTES);
  cudaMalloc(&C, BYTES);
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);

  curandGenerator_t generator;
  curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
  curandSetPseudoRandomGeneratorSeed(generator, 1234);
  curandGenerateUniform(generator, A, COUNT);
  curandGenerateNormal(generator, B, has(UNSET) ? COUNT - 2 : COUNT, 1.5f, 0.25f);
  if (!has(RACE)) cudaDeviceSynchronize();

  cublasHandle_t blas;
  cublasCreate(&blas);
  cublasSetStream(blas, stream);
  int lda = has(OVERRUN) ? N + 1 : has(REFUSED) ? N - 1 : N;
  cublasOperation_t op = has(TRANSPOSED) ? CUBLAS_OP_T : CUBLAS_OP_N;
  if (has(REFUSED)) cudaMemsetAsync(C, 0, BYTES, stream);
  cudaGraph_t graph;
  cudaGraphExec_t instance;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);
  cublasSgemm(blas, op, CUBLAS_OP_N, N, N, N, &one, A, lda, B, N, &zero, C, N);  // the product
  halve<<<1, COUNT, 0, stream>>>(C);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiateWithFlags(&instance, graph, 0);
  cudaGraphLaunch(instance, stream);
  cudaStreamSynchronize(stream);
  cudaMemcpy(a, A, BYTES, cudaMemcpyDeviceToHost);
  cudaMemcpy(c, C, BYTES, cudaMemcpyDeviceToHost);
  printf("%.8f %.4f\n", a[0], c[COUNT - 1]);
  if (has(UNSET)) return 0;
  cublasGetVector(COUNT, sizeof(float), B, 1, b, 1);

  int wrong = 0;
  double error = 0;
  for (int at = 0; at < COUNT; at++) {
    double sum = 0;
    for (int k = 0; k < N; k++) sum += double(a[at % N + k * N]) * b[k + at / N * N];
    error = fmax(error, fabs(sum / 2 - c[at]));
    wrong += fabs(sum / 2 - c[at]) > (has(EXACT) ? 0 : 1e-3);
  }
  printf("%d wrong, by %g\n", wrong, error);

  cublasLtMatmulDesc_t product;
  cublasLtMatrixLayout_t layout;
  cublasLtMatmulPreference_t preference;
  cublasLtMatmulHeuristicResult_t best;
  int found;
  cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, N, N, N);
  cublasLtMatmulPreferenceCreate(&preference);
  auto lt = cublasLtHandle_t(blas);
  cublasLtMatmulAlgoGetHeuristic(lt, product, layout, layout, layout, layout, preference, 1, &best, &found);
  cublasStatus_t status = cublasLtMatmul(lt, product, &one, A, layout, B, layout, &zero, C, layout, C, layout, &best.algo, 0, 0, stream);

  cufftHandle plan;
  cufftPlan1d(&plan, COUNT / 2, CUFFT_C2C, 1);
  cufftSetStream(plan, stream);
  cufftExecC2C(plan, (cufftComplex*)C, (cufftComplex*)B, CUFFT_FORWARD);
  float before, after;
  cublasSnrm2(blas, COUNT, C, 1, &before);
  cublasSnrm2(blas, COUNT, B, 1, &after);
  printf("%s, %.2f\n", cublasGetStatusName(status), after * after / before / before);
  return wrong != 0;
}
