#pragma once

#include <cublasLt.h>

#include "support/nvidia/shared_library.h"

namespace tarry::nvidia {

template <>
std::string name_of(cublasStatus_t status);

template <>
inline constexpr std::optional<cublasStatus_t> kOutOfMemoryStatus<cublasStatus_t> =
    CUBLAS_STATUS_ALLOC_FAILED;

/// All that Tarry calls in cuBLASLt.
struct Blas {
  SharedLibrary library{"libcublasLt.so.13", "cuBLASLt, of CUDA 13,"};

  TARRY_FUNCTION(cublasLtCreate);
  TARRY_FUNCTION(cublasLtDestroy);
  TARRY_FUNCTION(cublasLtMatmulDescCreate);
  TARRY_FUNCTION(cublasLtMatmulDescDestroy);
  TARRY_FUNCTION(cublasLtMatmulDescSetAttribute);
  TARRY_FUNCTION(cublasLtMatrixLayoutCreate);
  TARRY_FUNCTION(cublasLtMatrixLayoutDestroy);
  TARRY_FUNCTION(cublasLtMatrixLayoutSetAttribute);
  TARRY_FUNCTION(cublasLtMatmulPreferenceCreate);
  TARRY_FUNCTION(cublasLtMatmulPreferenceDestroy);
  TARRY_FUNCTION(cublasLtMatmulPreferenceSetAttribute);
  TARRY_FUNCTION(cublasLtMatmulAlgoGetHeuristic);
  TARRY_FUNCTION(cublasLtMatmul);
};

/// Throws if there is none.
const Blas& blas();

}  // namespace tarry::nvidia
