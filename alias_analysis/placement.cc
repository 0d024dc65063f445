#include "alias_analysis/placement.h"

namespace tarry::alias {

Allocation& Placement::allocate(ir::Pool pool, int64_t index, Chain chain) {
  Allocation& allocation = allocations_.emplace_back(
      Allocation{.pool = pool, .index = index, .bytes = ir::type_of(chain.head).bytes()});
  try_assign(chain, allocation);
  return allocation;
}

bool Placement::try_assign(Chain chain, Allocation& allocation) {
  if (ir::type_of(chain.head).bytes() > allocation.bytes) return false;
  const int birth = liveness_.birth(chain.head);
  const auto next = allocation.chains.lower_bound(birth);
  if (next != allocation.chains.end() && !liveness_.may_follow(chain.tail, next->second.head)) {
    return false;
  }
  if (next != allocation.chains.begin() &&
      !liveness_.may_follow(std::prev(next)->second.tail, chain.head)) {
    return false;
  }
  allocation.chains.emplace_hint(next, birth, chain);
  for (mlir::Value value = chain.head; value; value = tied_successor(value)) {
    allocation_of_[value] = &allocation;
  }
  return true;
}

bool Placement::holds_output(const Allocation& allocation) const {
  const mlir::Value last = last_value(allocation);
  return mlir::isa<mlir::OpResult>(last) && liveness_.death(last) == Liveness::kForever;
}

}  // namespace tarry::alias
