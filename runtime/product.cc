#include "runtime/product.h"

#include <numeric>

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>

#include "graph/fail.h"
#include "graph/graph_proto.h"

namespace tarry::runtime {

MatrixShape MatrixShape::of(const proto::Executable::Matrix& matrix) {
  const graph::Layout layout{.sizes = graph::as_span(matrix.sizes()),
                             .strides = graph::as_span(matrix.strides())};
  const std::optional<graph::MatrixLayout> last_two = graph::as_matrix(layout);
  if (!last_two) fail("matmul: the strides {} are neither rows nor columns", layout.strides);
  const size_t rank = layout.rank() - 2;
  return {.batch = {.sizes = std::span(layout.sizes.begin(), rank),
                    .strides = std::span(layout.strides.begin(), rank)},
          .rows = layout.sizes[rank],
          .columns = layout.sizes[rank + 1],
          .matrix = *last_two,
          .reach = layout.span().end,
          .offset_step = std::gcd(std::gcd(matrix.offset(), matrix.moving_step()), kMaxOffsetStep)};
}

ProductShape ProductShape::of(const proto::Executable::Gemm& gemm) {
  if (graph::dtype_named(gemm.dtype()) != kFloat32) {
    fail("matmul: there is no product of {}", gemm.dtype());
  }
  return {.lhs = MatrixShape::of(gemm.lhs()),
          .rhs = MatrixShape::of(gemm.rhs()),
          .accumulate = gemm.accumulate(),
          .bias = gemm.has_bias(),
          .tf32 = gemm.tf32()};
}

graph::Hash ProductShape::hash() const {
  llvm::SmallVector<int64_t, 64> words = {accumulate, bias, tf32};
  for (const MatrixShape* side : {&lhs, &rhs}) {
    llvm::append_values(words, side->rows, side->columns, side->matrix.transposed,
                        side->matrix.leading, side->offset_step, side->batch.rank());
    llvm::append_range(words, side->batch.sizes);
    llvm::append_range(words, side->batch.strides);
  }
  return graph::Hash::of(std::as_bytes(std::span(words)));
}

MatrixAddress MatrixAddress::of(const proto::Executable& executable,
                                const proto::Executable::Matrix& matrix) {
  MatrixAddress address{.buffer = Binding::of(executable, matrix.buffer()),
                        .offset = Binding::of(executable, matrix.moving_offset())};
  address.offset.plus += matrix.offset();
  return address;
}

int64_t position_of(const graph::Layout& layout, int64_t index) {
  int64_t position = 0;
  for (size_t axis = layout.rank(); axis-- > 0;) {
    position += index % layout.sizes[axis] * layout.strides[axis];
    index /= layout.sizes[axis];
  }
  return position;
}

}  // namespace tarry::runtime
