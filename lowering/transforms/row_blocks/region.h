#pragma once

#include <llvm/ADT/MapVector.h>

#include "lowering/transforms/row_blocks/bounds.h"
#include "mlir_dialect/ops.h"

namespace tarry::lowering::row_blocks {

/// The ops between a matmul and its gradients that can run a block of rows at a time.
struct Region {
  enum class Role : uint8_t {
    /// Each block makes some of its result's rows.
    Rows,
    /// A view that transposes rows, for a matmul that sums over them.
    Columns,
    /// Each block makes a term of its whole result.
    Total,
  };

  struct Member {
    Role role = Role::Rows;
    /// Of the result's elements, or of its transpose's. For a total, of the axis that it sums over.
    Bounds bounds;
  };

  /// Nothing unless the ops reduce the matmul's rows, and no value as large as it need exist whole.
  static std::optional<Region> around(ir::MatmulOp matmul, int64_t least_rows);

  /// Whether it is about as large as the logits.
  bool is_wide(mlir::Value value) const;
  size_t blocks() const { return members.front().second.bounds.blocks(); }

  /// In their order.
  llvm::MapVector<mlir::Operation*, Member> members;
  /// The other ops, up to the last member, that depend on a member.
  llvm::SmallVector<mlir::Operation*> followers;
  int64_t elements = 0;
};

}  // namespace tarry::lowering::row_blocks
