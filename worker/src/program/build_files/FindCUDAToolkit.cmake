# Stands in for CMake's own, which wants a whole install. The link is warpdiff's, so a library is only a name here.
set(CUDAToolkit_FOUND TRUE)
set(CUDAToolkit_VERSION "${WARPDIFF_CUDA_VERSION}")
string(REPLACE "." ";" _warpdiff_numbers "${WARPDIFF_CUDA_VERSION}")
list(GET _warpdiff_numbers 0 CUDAToolkit_VERSION_MAJOR)
list(GET _warpdiff_numbers 1 CUDAToolkit_VERSION_MINOR)
set(CUDAToolkit_NVCC_EXECUTABLE "${CMAKE_CUDA_COMPILER}")
set(CUDAToolkit_BIN_DIR "$ENV{CUDA_HOME}/bin")
set(CUDAToolkit_INCLUDE_DIRS "$ENV{CUDA_HOME}")
foreach(_warpdiff_name toolkit cudart cudart_static cuda_driver cublas cublasLt cufft curand cusolver cusparse nvrtc
                       cublas_static cublasLt_static cufft_static curand_static culibos
                       nvToolsExt nvtx3 nvml)
  if(NOT TARGET CUDA::${_warpdiff_name})
    add_library(CUDA::${_warpdiff_name} INTERFACE IMPORTED)
  endif()
endforeach()
