#pragma once

#include <cstdint>
#include <optional>

#include "graph/call.h"
#include "graph/matrix_layout.h"

namespace tarry::runtime {

/// An operand of a matmul, as a matrix library is told of it.
struct MatrixShape {
  /// The axes before the last two.
  graph::Layout batch;
  int64_t rows = 0;
  int64_t columns = 0;
  graph::MatrixLayout matrix;
  /// How many elements it reaches over.
  int64_t reach = 0;
  /// Its first element's place in its buffer is a multiple of this in every run.
  int64_t offset_multiple = 0;
};

/// A "matmul" call in BLAS's terms. The result is dense, but for a gap after each row.
struct MatmulShape {
  MatrixShape lhs;
  MatrixShape rhs;
  Dtype operand_dtype = kFloat32;
  Dtype result_dtype = kFloat32;
  /// In elements. Only a result with no batch has one.
  int64_t row_gap = 0;
  bool accumulate = false;
  bool bias = false;
  bool tf32 = false;

  /// Nothing if it has a layout that BLAS cannot describe.
  static std::optional<MatmulShape> of(const graph::Call& call);
};

/// The position of the element that comes at `index` in row-major order.
int64_t position_of(const graph::Layout& layout, int64_t index);

}  // namespace tarry::runtime
