#pragma once

#include <complex>

#include <cublas_v2.h>

#include "tests/simulator/routines/job.h"

// NOLINTBEGIN(readability-identifier-naming): LAPACKE asks for these names
#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
// NOLINTEND(readability-identifier-naming)
#include <lapacke.h>

namespace simulator::routines {

/// Defines a routine's four forms, from a macro of the letter, the number, its real part, and the
/// letters that name a symmetric matrix and an orthogonal one.
#define TARRY_EACH_FORM(FORM)       \
  FORM(S, float, float, sy, or)     \
  FORM(D, double, double, sy, or)   \
  FORM(C, cuComplex, float, he, un) \
  FORM(Z, cuDoubleComplex, double, he, un)

inline size_t area(int rows, int columns) { return static_cast<size_t>(rows) * columns; }

inline void require_dense(int rows, int leading) {
  require(rows == leading, "only dense matrices are simulated");
}

inline char letter_of(cublasFillMode_t triangle) {
  return triangle == CUBLAS_FILL_MODE_UPPER ? 'U' : 'L';
}

template <typename T>
void factor_lu(Job& job, int rows, int columns, T* a, int* pivots, int* info) {
  Numbers matrix = job.load(a, area(rows, columns));
  std::vector<int> swaps(std::min(rows, columns));
  job.write(info, {LAPACKE_zgetrf_work(LAPACK_COL_MAJOR, rows, columns, matrix.data(), rows,
                                       swaps.data())});
  job.store(a, matrix);
  job.write(pivots, swaps);
}

}  // namespace simulator::routines
