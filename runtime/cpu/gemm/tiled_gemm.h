#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cpu/gemm/tiles.h"

namespace tarry::runtime::cpu {

/// A float32 matmul in register tiles, for processors whose widest vectors are AVX2's. There
/// oneDNN reads operands where they lie, and loses up to half of its speed to cache conflicts when
/// a stride is a large power of two.
struct TiledGemm {
  static bool is_supported();
  static bool beats_library();

  int64_t scratch_bytes() const;

  /// On the calling thread. The scratch memory is aligned to a cache line.
  void run(std::byte* scratch) const;

  tiles::Matrix lhs;
  tiles::Matrix rhs;
  float* result;
  int64_t result_stride;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool accumulate;
};

}  // namespace tarry::runtime::cpu
