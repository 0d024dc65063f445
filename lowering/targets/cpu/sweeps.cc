#include "lowering/targets/cpu/sweeps.h"

#include <llvm/ADT/SetVector.h>

namespace tarry::lowering::cpu {
namespace {

using mlir::Value;

/// Of all the rows that are kept, on the stack of whichever thread runs the kernel.
constexpr int64_t kMaxKeptElements = 1 << 16;

bool can_store_in_last_pass(const KernelPlan& plan) {
  const auto is_known_before = [&](Value value) {
    return plan.passes_before(value) < plan.passes.size();
  };
  return !plan.passes.empty() && !plan.scatters &&
         llvm::all_of(plan.iteration_stores, [&](ir::StoreOp store) {
           return llvm::all_of(store->getOperands(), is_known_before);
         });
}

/// Goes through the sweeps in order, and keeps each slow value that one would compute again.
class Keeper {
 public:
  Keeper(const KernelPlan& plan, llvm::SmallVectorImpl<Sweeps::Kept>& kept)
      : plan_(plan), kept_(kept) {}

  void add(size_t sweep, llvm::ArrayRef<mlir::Operation*> users) {
    for (mlir::Operation* user : users) {
      for (const Value operand : user->getOperands()) visit(sweep, operand);
    }
  }

 private:
  struct Computed {
    size_t sweep;
    bool is_slow;
  };

  /// Whether computing `value` in this sweep is slow.
  bool visit(size_t sweep, Value value) {
    if (!plan_.varies(value).test(plan_.last_axis()) ||
        llvm::is_contained(llvm::map_range(kept_, std::mem_fn(&Sweeps::Kept::value)), value))
      return false;
    if (const auto found = computed_.find(value); found != computed_.end()) {
      const auto [earlier, is_slow] = found->second;
      if (earlier == sweep) return is_slow;
      const bool fits = (std::ssize(kept_) + 1) * plan_.extents.back() <= kMaxKeptElements;
      if (is_slow && fits && mlir::isa<mlir::FloatType>(value.getType())) {
        kept_.push_back({.value = value, .pass = earlier});
        return false;
      }
    }
    mlir::Operation& op = *value.getDefiningOp();
    bool is_slow = cost_of(op) >= kCostOfFunction;
    for (const Value operand : op.getOperands()) is_slow |= visit(sweep, operand);
    computed_[value] = {.sweep = sweep, .is_slow = is_slow};
    return is_slow;
  }

  const KernelPlan& plan_;
  llvm::SmallVectorImpl<Sweeps::Kept>& kept_;
  llvm::DenseMap<Value, Computed> computed_;
};

}  // namespace

Sweeps::Sweeps(const KernelPlan& plan) : stores_in_last_pass(can_store_in_last_pass(plan)) {
  const bool is_one_row = plan.sequential.count() == 1 && plan.sequential[plan.last_axis()];
  if (!is_one_row || plan.scatters || mlir::ShapedType::isDynamic(plan.extents.back())) return;
  Keeper keeper(plan, kept);
  for (const auto [number, pass] : llvm::enumerate(plan.passes))
    keeper.add(number, operations(pass));
  keeper.add(plan.passes.size() - (stores_in_last_pass ? 1 : 0), operations(plan.iteration_stores));
}

}  // namespace tarry::lowering::cpu
