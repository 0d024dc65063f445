#pragma once

#include <cstdint>
#include <deque>
#include <map>

#include <llvm/ADT/DenseMap.h>

#include "alias_analysis/chain.h"
#include "alias_analysis/liveness.h"
#include "mlir_dialect/ops.h"

namespace tarry::alias {

/// One stretch of memory, and the chains that live in it, one after another.
struct Home {
  ir::Pool pool;
  /// The input's or output's number, or the offset in the arena once that is packed.
  int64_t index = 0;
  /// The offset in that output, for a lodger.
  int64_t at = 0;
  int64_t bytes = 0;
  /// By time of birth.
  std::map<int, Chain> tenants;
};

/// Which chain lives where. It knows what is safe; what is wise is assign_buffers()'s business.
class Placement {
 public:
  explicit Placement(const Liveness& liveness) : liveness_(liveness) {}

  /// A new home, the size of its first tenant.
  Home& found(ir::Pool pool, int64_t index, Chain tenant);

  /// Moves `chain` in if it gets along with its neighbours in time.
  bool try_place(Chain chain, Home& home);

  /// Null for a value whose chain is not placed yet.
  Home* home_of(mlir::Value value) const { return home_of_.lookup(value); }

  /// The last value to live in `home`.
  static mlir::Value last_tenant(const Home& home) { return home.tenants.rbegin()->second.tail; }
  bool holds_output(const Home& home) const;

  std::deque<Home>& homes() { return homes_; }

 private:
  const Liveness& liveness_;
  std::deque<Home> homes_;
  llvm::DenseMap<mlir::Value, Home*> home_of_;
};

}  // namespace tarry::alias
