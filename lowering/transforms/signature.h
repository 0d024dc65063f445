#pragma once

#include "lowering/codegen/memory_access.h"
#include "lowering/transforms/size_history.h"
#include "mlir_dialect/ops.h"

namespace tarry::lowering {

/// All that a fusion's code depends on, but for its tiling, with the numbers taken apart from the
/// rest. It is the same in every process.
struct Signature {
  explicit Signature(ir::FusionOp fusion);

  graph::Hash family;
  /// Each extent but 1. Then, op by op: most offsets but 0 and each stride but 0 and 1, or a
  /// constant that may stand for a size.
  std::vector<int64_t> numbers;
  /// Offsets, and the length of a flat loop, are arguments even here.
  Pattern exact;
};

/// Whether a stride is one of the numbers.
constexpr bool is_number(int64_t stride) { return stride != 0 && stride != 1; }

/// Whether an access's offset is one of them. That of a store is not if it only says which of a few
/// interleaved elements it writes, so that such stores can become one.
template <typename AddressOp>
bool has_offset_as_number(AddressOp op) {
  const auto interleaves = [&](int64_t stride) {
    return is_short_step(stride) && std::cmp_less(op.getOffset(), stride);
  };
  return op.getOffset() != 0 && !(std::is_same_v<AddressOp, ir::StoreOp> &&
                                  llvm::any_of(op.getStaticStrides(), interleaves));
}

/// An integer, or the factor of a mean. Other floats stay in the code, where a library's function
/// may be folded on them.
bool is_number(ir::ConstantOp constant);

}  // namespace tarry::lowering
