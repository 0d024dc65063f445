#pragma once

#include "lowering/transforms/size_history.h"
#include "mlir_dialect/ops.h"

namespace tarry::lowering {

/// All that a fusion's code depends on, but for its tiling, with the numbers taken apart from the
/// rest. It is the same in every process.
struct Signature {
  explicit Signature(ir::FusionOp fusion);

  graph::Hash family;
  /// Each extent but 1. Then, op by op: an offset but 0 and each stride but 0 and 1, or a constant
  /// that may stand for a size.
  std::vector<int64_t> numbers;
  /// Offsets, and the length of a flat loop, are arguments even here.
  Pattern exact;
};

/// Whether a stride is one of the numbers.
constexpr bool is_number(int64_t stride) { return stride != 0 && stride != 1; }

/// An integer, or the factor of a mean. Other floats stay in the code, where a library's function
/// may be folded on them.
bool is_number(ir::ConstantOp constant);

}  // namespace tarry::lowering
