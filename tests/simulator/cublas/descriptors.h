#pragma once

// What cuBLASLt's opaque descriptors hold, with the defaults that its header gives.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <cublasLt.h>

#include "tests/simulator/memory/footprint.h"

namespace simulator::cublas {

/// An attribute's new value, as the caller passed it.
using Value = std::span<const std::byte>;

/// The matrices of D = alpha op(A) op(B) + beta C, as indices.
enum Matrix : uint8_t { kA, kB, kC, kD };
constexpr std::array kMatrices = {kA, kB, kC, kD};
constexpr char letter(Matrix matrix) { return static_cast<char>('A' + matrix); }

/// A batch of column-major matrices. Distances are in elements.
struct Layout {
  uint32_t type = CUDA_R_32F;
  int32_t order = CUBLASLT_ORDER_COL;
  uint64_t rows = 0;
  uint64_t columns = 0;
  int64_t leading = 0;
  int32_t batch = 1;
  int64_t batch_stride = 0;

  void set(cublasLtMatrixLayoutAttribute_t attribute, Value value);
  uint64_t element_bytes() const {
    if (type == CUDA_R_64F) return 8;
    return type == CUDA_R_32F ? 4 : 2;
  }
  /// From the first element to just past the last.
  uint64_t span_bytes() const;
  /// The elements themselves, without the gaps between columns and between matrices.
  AddressSet elements(uint64_t address) const;
  bool operator==(const Layout&) const = default;
};

struct Description {
  static constexpr int32_t kTypeOfD = -1;

  int32_t compute_type = CUBLAS_COMPUTE_32F;
  int32_t scale_type = CUDA_R_32F;
  int32_t pointer_mode = CUBLASLT_POINTER_MODE_HOST;
  int32_t transform_a = CUBLAS_OP_N;
  int32_t transform_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  uint64_t bias = 0;
  int64_t bias_batch_stride = 0;
  int32_t bias_type = kTypeOfD;

  void set(cublasLtMatmulDescAttributes_t attribute, Value value);
  bool is_double() const { return compute_type == CUBLAS_COMPUTE_64F; }
  bool has_bias() const { return epilogue == CUBLASLT_EPILOGUE_BIAS; }
};

struct Preference {
  uint64_t max_workspace_bytes = 0;
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};
  /// No algorithm here rounds a partial sum, so every mask allows them all.
  uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;

  void set(cublasLtMatmulPreferenceAttributes_t attribute, Value value);
};

/// A matmul, apart from where its matrices are.
struct Problem {
  Description description;
  std::array<Layout, 4> layouts;

  bool transposes(Matrix matrix) const;
  uint64_t m() const { return layouts[kD].rows; }
  uint64_t n() const { return layouts[kD].columns; }
  uint64_t k() const { return transposes(kA) ? layouts[kA].rows : layouts[kA].columns; }
  /// The bias, as one column for each matrix of the batch.
  Layout bias_layout() const;

  /// Fails if the descriptors break a rule, disagree, or ask for something that is not simulated.
  void check() const;
};

}  // namespace simulator::cublas
