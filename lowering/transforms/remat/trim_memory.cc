// An allocator that gives each gradient its memory only as it is written can hand it that of the
// activations that have died. A plan cannot: its outputs have their buffers from its start, and
// only some temporaries fit in them. So the difference is won back by recomputing, if that is
// cheap.

#include <numeric>

#include "lowering/transforms/remat/steps.h"
#include "lowering/transforms/remat/trial.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

/// Less is not worth the few milliseconds of planning.
constexpr int64_t kLeastSaving = 8 << 20;
/// Of the step's modelled time.
constexpr double kMostTimeAdded = 0.015;

/// The peak of the temporaries, if they could have every byte of the unwritten outputs.
int64_t ideal_peak(remat::StepGraph graph) {
  for (remat::StepGraph::Step& step : graph.steps) step.idle_bytes = step.unwritten_bytes;
  return remat::peak_of(graph);
}

std::optional<remat::Plan> cheap_plan(const remat::StepGraph& graph) {
  const double time =
      std::transform_reduce(graph.steps.begin(), graph.steps.end(), 0.0, std::plus(),
                            std::mem_fn(&remat::StepGraph::Step::cost));
  const int64_t peak = remat::peak_of(graph);
  const int64_t excess = peak - ideal_peak(graph);
  for (const int quarters : {4, 3, 2, 1, 0}) {
    std::optional<remat::Plan> plan = remat::plan_within(graph, peak - excess * quarters / 4);
    if (plan && plan->cost <= kMostTimeAdded * time) return plan;
  }
  return std::nullopt;
}

}  // namespace

mlir::LogicalResult trim_memory(mlir::func::FuncOp function, const Rates& rates) {
  const auto arena = function->getAttrOfType<mlir::IntegerAttr>(ir::kArenaBytes);
  if (!arena) return function.emitOpError("has no buffers: assign them first");
  const int64_t footprint = remat::footprint_of(function);
  if (std::min(arena.getInt(), footprint - arena.getInt()) < kLeastSaving) return mlir::success();

  const remat::StepGraph graph = remat::step_graph_of(function, rates);
  const std::optional<remat::Plan> plan = cheap_plan(graph);
  if (!plan) return mlir::success();
  remat::Trial trial = remat::Trial::of(
      function, [&](mlir::func::FuncOp copy) { remat::repeat_steps(copy, graph, plan->order); });
  if (trial.footprint <= footprint - kLeastSaving) trial.replace(function);
  return mlir::success();
}

}  // namespace tarry::lowering
