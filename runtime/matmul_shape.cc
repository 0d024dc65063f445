#include "runtime/matmul_shape.h"

#include <span>

namespace tarry::runtime {
namespace {

std::optional<MatrixShape> matrix_of(const graph::Call::Buffer& operand) {
  const graph::Layout& layout = operand.layout;
  const std::optional<graph::MatrixLayout> last_two = graph::as_matrix(layout);
  if (!last_two) return std::nullopt;
  const size_t rank = layout.rank() - 2;
  return MatrixShape{.batch = {.sizes = std::span(layout.sizes.begin(), rank),
                               .strides = std::span(layout.strides.begin(), rank)},
                     .rows = layout.sizes[rank],
                     .columns = layout.sizes[rank + 1],
                     .matrix = *last_two,
                     .reach = layout.span().end,
                     .offset_multiple = operand.offset_multiple};
}

}  // namespace

std::optional<MatmulShape> MatmulShape::of(const graph::Call& call) {
  const std::optional<MatrixShape> lhs = matrix_of(call.operands[0]);
  const std::optional<MatrixShape> rhs = matrix_of(call.operands[1]);
  const graph::Call::Buffer& result = call.results[0];
  const bool has_bias = call.operands.size() > 2;
  const graph::Layout& rows = result.layout;
  const bool has_gaps = rows.rank() == 2 && rows.strides[1] == 1 &&
                        rows.strides[0] > rows.sizes[1] &&
                        result.offset_multiple == graph::Call::Buffer::kMaxMultiple;
  if (!lhs || !rhs || !(result.is_dense() || has_gaps) ||
      (has_bias && !call.operands[2].is_dense()))
    return std::nullopt;
  return MatmulShape{.lhs = *lhs,
                     .rhs = *rhs,
                     .operand_dtype = call.operands[0].dtype,
                     .result_dtype = result.dtype,
                     .row_gap = result.is_dense() ? 0 : rows.strides[0] - rows.sizes[1],
                     .accumulate = result.is_tied,
                     .bias = has_bias,
                     .tf32 = call.get<graph::Precision>().tf32};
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
