// A launch joins the latest batch of its kernel if all that it must follow comes before that batch:
//
//   update w1 | matmul | update w2 | update w3      ->      update w1, w2, w3 | matmul
//
// Buffers are assigned by now, so what it must follow is whatever touches the same bytes.

#include <map>
#include <vector>

#include "lowering/targets/cuda/passes.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering::cuda {
namespace {

/// The latest batches that touched some bytes.
struct Touches {
  int read = -1;
  int written = -1;
};

class MemoryHistory {
 public:
  /// Visits each stretch of the value's memory that has a history of its own.
  void for_each(mlir::Value value, llvm::function_ref<void(Touches&)> visit) {
    if (!ir::is_tensor(value.getType())) return;
    const ir::SlotAttr slot = ir::slot_of(value);
    Stretches& stretches = buffers_[slot.getBuffer()];
    stretches.try_emplace(0);
    const auto end = split_at(stretches, slot.getStart() + ir::type_of(value).bytes());
    for (auto stretch = split_at(stretches, slot.getStart()); stretch != end; ++stretch)
      visit(stretch->second);
  }

 private:
  /// By the offset at which each starts.
  using Stretches = std::map<int64_t, Touches>;

  static Stretches::iterator split_at(Stretches& stretches, int64_t offset) {
    return stretches.try_emplace(offset, std::prev(stretches.upper_bound(offset))->second).first;
  }

  std::map<std::pair<ir::Pool, int64_t>, Stretches> buffers_;
};

int latest_conflict(mlir::Operation& step, MemoryHistory& history) {
  int latest = -1;
  for (const mlir::Value operand : step.getOperands()) {
    history.for_each(operand, [&](Touches& last) { latest = std::max(latest, last.written); });
  }
  for (const mlir::Value result : step.getResults()) {
    history.for_each(result,
                     [&](Touches& last) { latest = std::max({latest, last.read, last.written}); });
  }
  return latest;
}

void record(mlir::Operation& step, int batch, MemoryHistory& history) {
  for (const mlir::Value operand : step.getOperands()) {
    history.for_each(operand, [&](Touches& last) { last.read = std::max(last.read, batch); });
  }
  for (const mlir::Value result : step.getResults()) {
    history.for_each(result, [&](Touches& last) { last.written = batch; });
  }
}

}  // namespace

mlir::LogicalResult batch_launches(mlir::func::FuncOp function) {
  MemoryHistory history;
  std::vector<mlir::Operation*> batch_ends;
  llvm::DenseMap<mlir::Attribute, int> latest_batch;
  for (mlir::Operation& step : llvm::make_early_inc_range(function.front().without_terminator())) {
    if (!step.hasAttr(ir::kSlots)) return step.emitOpError("has no slots: assign buffers first");
    auto launch = mlir::dyn_cast<ir::LaunchOp>(step);
    int batch = launch ? latest_batch.lookup_or(launch.getKernelAttr(), -1) : -1;
    if (batch > latest_conflict(step, history)) {
      step.moveAfter(batch_ends[batch]);
      step.setAttr(ir::kJoinsPrevious, mlir::UnitAttr::get(step.getContext()));
      batch_ends[batch] = &step;
    } else {
      batch = static_cast<int>(batch_ends.size());
      batch_ends.push_back(&step);
      if (launch) latest_batch[launch.getKernelAttr()] = batch;
    }
    record(step, batch, history);
  }
  return mlir::success();
}

}  // namespace tarry::lowering::cuda
