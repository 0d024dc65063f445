#include "lowering/transforms/remat/steps.h"

#include <map>

#include <mlir/IR/IRMapping.h>

#include "alias_analysis/chain.h"
#include "alias_analysis/liveness.h"
#include "executable/step_cost.h"
#include "lowering/codegen/kernel_plan.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering::remat {
namespace {

using mlir::Value;

/// An overwritten value of this size, such as a batch norm's statistics, may be saved by a copy.
constexpr int64_t kMostBytesCopied = 64 << 10;

double bytes_of(mlir::TypeRange types) {
  int64_t bytes = 0;
  for (const mlir::Type type : types) bytes += ir::is_tensor(type) ? ir::type_of(type).bytes() : 0;
  return static_cast<double>(bytes);
}

/// In the bytes that the device could move in that time.
double time_of(mlir::Operation& step, const Rates& rates) {
  if (auto call = mlir::dyn_cast<ir::CustomCallOp>(step)) {
    const StepCost cost = StepCost::of(call.getCall());
    const bool is_half = graph::is_half(graph::dtype_named(cost.dtype).value_or(kFloat32));
    return rates.bytes_per_step + static_cast<double>(cost.library_bytes) +
           cost.flops / (is_half ? rates.half_flops_per_byte : rates.flops_per_byte);
  }
  const double bytes = bytes_of(step.getOperandTypes()) + bytes_of(step.getResultTypes());
  double operations = 0;
  if (auto fusion = mlir::dyn_cast<ir::FusionOp>(step)) {
    for (mlir::Operation& op : *fusion.getBody()) operations += static_cast<double>(cost_of(op));
    operations *= static_cast<double>(llvm::product_of(fusion.getExtents()));
  }
  return rates.bytes_per_step + std::max(bytes, operations / rates.operations_per_byte);
}

class Describer {
 public:
  Describer(mlir::func::FuncOp function, const Rates& rates) {
    for (const Value input : ir::inputs_of(function)) add_value(input, /*producer=*/-1);
    for (mlir::Operation& step : function.front().without_terminator()) add_step(step, rates);
    for (const Value input : ir::inputs_of(function)) pin_chain(input);
    for (mlir::OpOperand& output : ir::outputs_of(function)) {
      pin_chain(output.get());
      if (const Value previous = ir::previous_of(output); ir::is_donor(previous))
        note_overwritten(alias::Chain::through(previous).tail);
    }
    count_idle_bytes(function);
  }

  StepGraph graph;

 private:
  int add_value(Value value, int producer) {
    graph.values.push_back(
        {.bytes = ir::type_of(value).bytes(), .producer = producer, .is_temporary = true});
    return numbers_[value] = static_cast<int>(graph.values.size()) - 1;
  }

  void add_step(mlir::Operation& op, const Rates& rates) {
    const auto number = static_cast<int>(graph.steps.size());
    StepGraph::Step step{.cost = time_of(op, rates),
                         .can_repeat = !mlir::isa<ir::CollectiveOp, ir::AwaitOp>(op)};
    for (const Value operand : op.getOperands()) {
      const auto known = numbers_.find(operand);
      if (known == numbers_.end() || llvm::is_contained(step.operands, known->second)) continue;
      step.operands.push_back(known->second);
      graph.values[known->second].readers.push_back(number);
    }
    for (const mlir::OpResult result : op.getResults()) {
      step.results.push_back(add_value(result, number));
      if (const mlir::OpOperand* base = ir::tie_of(result)) {
        step.in_place.emplace_back(step.results.back(), numbers_.at(base->get()));
        continue;
      }
      for (const Value source :
           mlir::cast<ir::StepOpInterface>(op).getSources(result.getResultNumber())) {
        if (alias::can_write_over(source, result))
          step.in_place.emplace_back(step.results.back(), numbers_.at(source));
      }
    }
    graph.steps.push_back(std::move(step));
  }

  /// For a value that lies in the buffer of an input or an output, as all of its chain then does.
  void pin_chain(Value member) {
    for (Value value = alias::Chain::through(member).head; value;) {
      graph.values[numbers_.at(value)].is_temporary = false;
      const Value next = alias::tied_successor(value);
      if (next) note_overwritten(value);
      value = next;
    }
  }

  /// The size that half of the temporaries' memory is in, where each counts for as long as it
  /// lives.
  int64_t usual_bytes() const {
    std::map<int64_t, double> areas;
    double total = 0;
    for (const StepGraph::Value& value : graph.values) {
      if (!value.is_temporary || value.readers.empty()) continue;
      const double area =
          static_cast<double>(value.bytes) * (value.readers.back() - value.producer);
      areas[value.bytes] += area;
      total += area;
    }
    for (double below = 0; const auto& [bytes, area] : areas) {
      below += area;
      if (2 * below >= total) return bytes;
    }
    return 1;
  }

  /// Each output is a buffer of its own, and holds only whole temporaries.
  void count_idle_bytes(mlir::func::FuncOp function) {
    const int64_t unit = usual_bytes();
    for (const mlir::OpOperand& output : ir::outputs_of(function)) {
      if (ir::slot_of(output.get()).getPool() != ir::Pool::Output) continue;
      const StepGraph::Value& head =
          graph.values[numbers_.at(alias::Chain::through(output.get()).head)];
      if (head.producer <= 0) continue;
      graph.steps[head.producer - 1].unwritten_bytes += head.bytes;
      graph.steps[head.producer - 1].idle_bytes += head.bytes / unit * unit;
    }
    for (size_t step = graph.steps.size(); step-- > 1;) {
      graph.steps[step - 1].unwritten_bytes += graph.steps[step].unwritten_bytes;
      graph.steps[step - 1].idle_bytes += graph.steps[step].idle_bytes;
    }
  }

  void note_overwritten(Value value) {
    StepGraph::Value& described = graph.values[numbers_.at(value)];
    if (described.bytes > kMostBytesCopied && !described.readers.empty())
      described.overwritten_at = described.readers.back();
  }

  llvm::DenseMap<Value, int> numbers_;
};

}  // namespace

StepGraph step_graph_of(mlir::func::FuncOp function, const Rates& rates) {
  return Describer(function, rates).graph;
}

void repeat_steps(mlir::func::FuncOp function, const StepGraph& graph, std::span<const int> order) {
  const auto steps =
      llvm::to_vector(llvm::make_pointer_range(function.front().without_terminator()));
  mlir::OpBuilder builder(function.getContext());
  mlir::IRMapping latest;
  std::vector<llvm::SmallVector<mlir::Operation*, 2>> runs(steps.size());
  for (size_t next = 0; const int number : order) {
    if (std::cmp_equal(number, next)) {
      runs[next].push_back(steps[next]);
      ++next;
      continue;
    }
    builder.setInsertionPoint(steps[next]);
    runs[number].push_back(builder.clone(*steps[number]));
  }

  std::vector<size_t> runs_done(steps.size());
  for (const int number : order) {
    mlir::Operation* run = runs[number][runs_done[number]++];
    for (mlir::OpOperand& use : run->getOpOperands()) use.set(latest.lookupOrDefault(use.get()));
    for (const auto [original, copy, value] :
         llvm::zip(steps[number]->getResults(), run->getResults(), graph.steps[number].results)) {
      if (graph.values[value].is_temporary) latest.map(original, copy);
    }
  }

  for (const int number : llvm::reverse(order)) {
    mlir::Operation*& run = runs[number][--runs_done[number]];
    if (mlir::isOpTriviallyDead(run)) std::exchange(run, nullptr)->erase();
  }
  for (auto& own : runs) {
    llvm::erase(own, nullptr);
    for (size_t i = 1; i < own.size(); ++i) own[i]->setAttr(ir::kRecomputes, builder.getUnitAttr());
  }
}

}  // namespace tarry::lowering::remat
