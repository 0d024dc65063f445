#pragma once

// A library writes a result through any strides. So it can write it where the views and updates
// that follow would move it, and they then fold away.

#include <array>
#include <optional>

#include <llvm/ADT/STLFunctionalExtras.h>

#include "mlir_dialect/ops.h"

namespace tarry::lowering {

/// The order in which its readers want `result`, among those that `is_writable`.
graph::Layout best_layout(mlir::Value result,
                          llvm::function_ref<bool(const graph::Layout&)> is_writable);

using Parts = std::array<graph::Layout, 3>;

/// Three results in one buffer.
struct Packing {
  /// What `cat` or `stack` makes of them, and how that lies in the buffer.
  mlir::Value joined;
  graph::Layout layout;
  Parts parts;
};

/// Nothing unless the first three results are joined, with nothing else, into one tensor.
std::optional<Packing> best_packing(mlir::ValueRange results,
                                    llvm::function_ref<bool(const Parts&)> is_writable);

}  // namespace tarry::lowering
