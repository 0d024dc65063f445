// The planner counts the bytes that are alive, and the limit is on the footprint. They differ by
// the gaps in the arena and by what lies in idle buffers. So each plan is given its buffers on a
// copy of the function, and the planner's limit is searched for.
//
// Whole steps are repeated, after fusion. A repeat is then the same kernel, so it gives the same
// bits and needs no compiling.

#include <numeric>

#include "executable/footprint.h"
#include "lowering/transforms/remat/steps.h"
#include "lowering/transforms/remat/trial.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

using mlir::func::FuncOp;
using remat::Trial;

constexpr int kMostTrials = 8;

/// Starts each gather just before it is awaited, or before the next collective if that is sooner.
void delay_gathers(FuncOp function) {
  mlir::Operation* next = function.front().getTerminator();
  const auto starts = llvm::to_vector(function.getOps<ir::CollectiveOp>());
  for (ir::CollectiveOp start : llvm::reverse(starts)) {
    mlir::Operation* await = *start->user_begin();
    if (start.getForm().op == graph::Op::AllGather)
      start->moveBefore(await->isBeforeInBlock(next) ? await : next);
    next = start;
  }
}

class Search {
 public:
  Search(Trial start, const Rates& rates)
      : start_(std::move(start)),
        graph_(remat::step_graph_of(*start_.function, rates)),
        peak_(remat::peak_of(graph_)) {}

  /// The plan that repeats least within the budget, or else the smallest.
  Trial run(int64_t budget) {
    if (start_.footprint <= budget) return std::move(start_);
    Trial best = remat::output_bytes_of(*start_.function) <= budget ? within(budget) : Trial();
    if (!best.function) best = smallest();
    return best.footprint < start_.footprint ? std::move(best) : std::move(start_);
  }

 private:
  Trial follow(const remat::Plan& plan) {
    return Trial::of(*start_.function,
                     [&](FuncOp copy) { remat::repeat_steps(copy, graph_, plan.order); });
  }

  Trial within(int64_t budget) {
    const int64_t margin = budget / 256;
    Trial best;
    int64_t too_small = 0;
    int64_t too_large = peak_;
    int64_t limit = peak_ - (start_.footprint - budget);
    for (int i = 0; i < kMostTrials; ++i) {
      if (limit <= too_small || limit >= too_large) limit = std::midpoint(too_small, too_large);
      const std::optional<remat::Plan> plan = remat::plan_within(graph_, limit);
      if (!plan) {
        too_small = limit;
        continue;
      }
      Trial trial = follow(*plan);
      const int64_t spare = budget - trial.footprint;
      (spare < 0 ? too_large : too_small) = limit;
      limit = std::min(limit, plan->peak) + spare - margin;
      if (spare < 0) continue;
      best = std::move(trial);
      if (spare <= 8 * margin) break;
    }
    return best;
  }

  /// It does not depend on the budget, so a limit that is raised to what this needs is met.
  Trial smallest() {
    std::vector<remat::Plan> plans;
    int64_t too_small = 0;
    int64_t enough = peak_;
    while (enough - too_small > std::max<int64_t>(enough / 64, 1)) {
      const int64_t limit = std::midpoint(too_small, enough);
      if (std::optional<remat::Plan> plan = remat::plan_within(graph_, limit)) {
        enough = plan->peak;
        plans.push_back(std::move(*plan));
      } else {
        too_small = limit;
      }
    }
    Trial best;
    for (const remat::Plan& plan : plans) {
      // Better packing does not make up for a much higher peak.
      if (plan.peak > enough + enough / 2) continue;
      if (Trial trial = follow(plan); trial.footprint < best.footprint) best = std::move(trial);
    }
    return best;
  }

  Trial start_;
  remat::StepGraph graph_;
  int64_t peak_;
};

}  // namespace

mlir::LogicalResult fit_memory(FuncOp function, int64_t room, const Rates& rates) {
  if (!function->hasAttr(ir::kArenaBytes))
    return function.emitOpError("has no buffers: assign them first");
  const int64_t unlimited = remat::footprint_of(function);
  if (unlimited <= room) return mlir::success();

  Trial as_it_is = Trial::of(function, [](FuncOp) {});
  Trial hurried = Trial::of(
      function, [](FuncOp copy) { std::ignore = schedule(copy, /*least_bytes_to_hurry=*/1); });
  Trial& start = hurried.footprint < as_it_is.footprint ? hurried : as_it_is;
  Trial best = Search(std::move(start), rates).run(budget_within(room));
  if (best.footprint > room && !function.getOps<ir::CollectiveOp>().empty()) {
    Trial unhurried = Search(Trial::of(function, delay_gathers), rates).run(budget_within(room));
    if (unhurried.footprint < best.footprint) best = std::move(unhurried);
  }
  if (best.footprint >= unlimited) return mlir::success();

  best.replace(function);
  function->setAttr(ir::kUnlimitedBytes, mlir::Builder(function).getI64IntegerAttr(unlimited));
  return mlir::success();
}

}  // namespace tarry::lowering
