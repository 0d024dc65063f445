#pragma once

#include <cstdint>
#include <span>

#include "graph/hash.h"
#include "graph/layout.h"
#include "graph/matrix_layout.h"
#include "runtime/frame.h"

namespace tarry::runtime {

/// No library cares for a coarser alignment, in elements.
inline constexpr int64_t kMaxOffsetStep = 64;

/// The shape of a float32 operand of a product, as a matrix library is told it.
struct MatrixShape {
  /// The axes before the last two.
  graph::Layout batch;
  int64_t rows = 0;
  int64_t columns = 0;
  graph::MatrixLayout matrix;
  /// How many elements it reaches over.
  int64_t reach = 0;
  /// Its first element's place in its buffer is a multiple of this in every run.
  int64_t offset_step = 0;

  static MatrixShape of(const proto::Executable::Matrix& matrix);
};

/// All that a library's plan for a product depends on.
struct ProductShape {
  MatrixShape lhs;
  MatrixShape rhs;
  bool accumulate = false;
  bool bias = false;
  bool tf32 = false;

  static ProductShape of(const proto::Executable::Gemm& gemm);
  graph::Hash hash() const;
};

/// Where an operand starts.
struct MatrixAddress {
  Binding buffer;
  Binding offset;

  static MatrixAddress of(const proto::Executable& executable,
                          const proto::Executable::Matrix& matrix);

  const float* in(std::span<const graph::Word> frame) const {
    return buffer.pointer_in<const float>(frame) + offset.in(frame);
  }
};

/// The position of the element that comes at `index` in row-major order.
int64_t position_of(const graph::Layout& layout, int64_t index);

}  // namespace tarry::runtime
