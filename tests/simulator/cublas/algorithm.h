#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include <cublasLt.h>

#include "tests/simulator/cublas/descriptors.h"

namespace simulator::cublas {

/// Where a matmul's matrices and workspace are.
struct Operands {
  std::array<uint64_t, 4> addresses{};
  uint64_t workspace = 0;
  uint64_t workspace_bytes = 0;
};

/// Every algorithm computes the same numbers. They differ in what they demand, and each demands all
/// that the heuristic was allowed to assume: a caller that promised too much is caught here, where
/// a GPU would catch it only for some shapes.
class Algorithm {
 public:
  /// Best first. Where a workspace is allowed, the second needs more of it than the first, and the
  /// last needs none.
  static std::vector<Algorithm> choose(const Problem& problem, const Preference& preference);

  static Algorithm unpack(const cublasLtMatmulAlgo_t& packed);
  cublasLtMatmulAlgo_t pack() const;

  /// Its place among the heuristic's results, counted from zero.
  uint32_t rank() const { return rank_; }
  uint64_t workspace_bytes() const { return workspace_bytes_; }
  /// Fails if the call breaks what this was chosen for.
  void check(const Problem& problem, const Operands& operands) const;

 private:
  uint64_t seal_ = 0;
  uint64_t workspace_bytes_ = 0;
  std::array<uint32_t, 4> pointer_alignments_{};
  std::array<uint8_t, 4> stride_alignments_{};
  uint32_t bias_alignment_ = 0;
  uint32_t epilogue_ = 0;
  int32_t compute_type_ = 0;
  uint32_t transforms_ = 0;
  uint32_t operand_type_ = 0;
  uint32_t result_type_ = 0;
  uint32_t rank_ = 0;
};

}  // namespace simulator::cublas
