#pragma once

#include <cstdint>
#include <deque>
#include <map>

#include <llvm/ADT/DenseMap.h>

#include "alias_analysis/chain.h"
#include "alias_analysis/liveness.h"
#include "mlir_dialect/ops.h"

namespace tarry::alias {

/// A buffer or a stretch of the arena, and the chains that are assigned to it, one after another.
struct Allocation {
  ir::Pool pool;
  /// The input's or output's number, or the offset in the arena once that is packed.
  int64_t index = 0;
  /// The offset in that output, for an overlay.
  int64_t at = 0;
  int64_t bytes = 0;
  /// By the step at which their live ranges start.
  std::map<int, Chain> chains;
};

/// Records which allocation each chain has, and refuses an assignment that is not safe. Choosing
/// among the safe ones is left to assign_buffers().
class Placement {
 public:
  explicit Placement(const Liveness& liveness) : liveness_(liveness) {}

  /// A new allocation, the size of its first chain.
  Allocation& allocate(ir::Pool pool, int64_t index, Chain chain);

  /// Assigns `chain` to the allocation if it fits, and its live range overlaps none that is already
  /// there.
  bool try_assign(Chain chain, Allocation& allocation);

  /// Null for a value whose chain is not placed yet.
  Allocation* allocation_of(mlir::Value value) const { return allocation_of_.lookup(value); }

  /// The value in `allocation` whose live range ends last.
  static mlir::Value last_value(const Allocation& allocation) {
    return allocation.chains.rbegin()->second.tail;
  }
  bool holds_output(const Allocation& allocation) const;

  std::deque<Allocation>& allocations() { return allocations_; }

 private:
  const Liveness& liveness_;
  std::deque<Allocation> allocations_;
  llvm::DenseMap<mlir::Value, Allocation*> allocation_of_;
};

}  // namespace tarry::alias
