#pragma once

#include <array>

#include <cusolverDn.h>

#include "support/nvidia/blas.h"

namespace tarry::nvidia {

template <>
std::string name_of(cusolverStatus_t status);

/// Declares a routine's forms for float32, float64, complex64 and complex128, in that order. They
/// differ only in what their pointers point to, so all have the signature of the first.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define TARRY_FOUR_FORMS(library_name, real, complex)                         \
  std::array<Function<decltype(::library_name##S##real)>, 4> real {           \
    {                                                                         \
      {library, #library_name "S" #real}, {library, #library_name "D" #real}, \
          {library, #library_name "C" #complex}, {                            \
        library, #library_name "Z" #complex                                   \
      }                                                                       \
    }                                                                         \
  }
// NOLINTEND(bugprone-macro-parentheses)

/// All that Tarry calls in cuSOLVER.
struct Solver {
  SharedLibrary library{"libcusolver.so.12", "cuSOLVER, which factorises matrices on a GPU,"};

  TARRY_FUNCTION(cusolverDnCreate);
  TARRY_FUNCTION(cusolverDnDestroy);
  TARRY_FUNCTION(cusolverDnSetStream);
  TARRY_FUNCTION(cusolverDnCreateSyevjInfo);
  TARRY_FUNCTION(cusolverDnDestroySyevjInfo);
  TARRY_FUNCTION(cusolverDnCreateGesvdjInfo);
  TARRY_FUNCTION(cusolverDnDestroyGesvdjInfo);
  TARRY_FOUR_FORMS(cusolverDn, potrf, potrf);
  TARRY_FOUR_FORMS(cusolverDn, potrf_bufferSize, potrf_bufferSize);
  TARRY_FOUR_FORMS(cusolverDn, getrf, getrf);
  TARRY_FOUR_FORMS(cusolverDn, getrf_bufferSize, getrf_bufferSize);
  TARRY_FOUR_FORMS(cusolverDn, geqrf, geqrf);
  TARRY_FOUR_FORMS(cusolverDn, geqrf_bufferSize, geqrf_bufferSize);
  TARRY_FOUR_FORMS(cusolverDn, orgqr, ungqr);
  TARRY_FOUR_FORMS(cusolverDn, orgqr_bufferSize, ungqr_bufferSize);
  TARRY_FOUR_FORMS(cusolverDn, syevd, heevd);
  TARRY_FOUR_FORMS(cusolverDn, syevd_bufferSize, heevd_bufferSize);
  TARRY_FOUR_FORMS(cusolverDn, syevjBatched, heevjBatched);
  TARRY_FOUR_FORMS(cusolverDn, syevjBatched_bufferSize, heevjBatched_bufferSize);
  TARRY_FOUR_FORMS(cusolverDn, gesvdj, gesvdj);
  TARRY_FOUR_FORMS(cusolverDn, gesvdj_bufferSize, gesvdj_bufferSize);
  TARRY_FOUR_FORMS(cusolverDn, gesvdjBatched, gesvdjBatched);
  TARRY_FOUR_FORMS(cusolverDn, gesvdjBatched_bufferSize, gesvdjBatched_bufferSize);
  TARRY_FOUR_FORMS(cusolverDn, potrfBatched, potrfBatched);
};

/// What cuSOLVER leaves to cuBLAS.
struct SolverBlas {
  SharedLibrary library{"libcublas.so.13", "cuBLAS, of CUDA 13,"};

  TARRY_FUNCTION(cublasCreate);
  TARRY_FUNCTION(cublasDestroy);
  TARRY_FUNCTION(cublasSetStream);
  TARRY_FOUR_FORMS(cublas, trsm_v2, trsm_v2);
  TARRY_FOUR_FORMS(cublas, trsmBatched, trsmBatched);
  TARRY_FOUR_FORMS(cublas, getrfBatched, getrfBatched);
};

/// These throw if there is none.
const Solver& solver();
const SolverBlas& solver_blas();

}  // namespace tarry::nvidia
