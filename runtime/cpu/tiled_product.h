#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/matrix_layout.h"

namespace tarry::runtime::cpu {

/// A float32 product in register tiles, for processors whose widest vectors are AVX2's. There
/// oneDNN reads operands where they lie, and loses up to half of its speed to cache conflicts when
/// a stride is a large power of two.
struct TiledProduct {
  struct Operand {
    const float* first;
    graph::MatrixLayout layout;

    /// The part from that row and column on.
    Operand from(int64_t row, int64_t column) const {
      return {first + (layout.transposed ? column * layout.leading + row
                                         : row * layout.leading + column),
              layout};
    }
  };

  /// A thread's share should be whole tiles.
  static constexpr int64_t kTileRows = 6;
  static constexpr int64_t kTileColumns = 16;

  static bool is_supported();
  static bool beats_library();

  /// It is no more for a part of the product.
  int64_t scratch_bytes() const;

  /// On the calling thread. The scratch memory is aligned to a cache line.
  void run(std::byte* scratch) const;

  Operand lhs;
  Operand rhs;
  float* result;
  int64_t result_stride;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool accumulate;
};

}  // namespace tarry::runtime::cpu
