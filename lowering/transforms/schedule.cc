// The order in which the user wrote the ops needs no more memory than eager execution, so it is the
// default. Three things bend it:
//
//   - A step that frees at least what it allocates runs as soon as it can. That moves each weight's
//     update up to its gradient, which is then freed while it is still in the cache.
//   - A step that is to overwrite a buffer waits for the buffer's other readers. If they wait for
//     it in turn, it goes first all the same, and alias analysis pays with a copy or a lost pair.
//   - A collective starts as soon as it can, though never before an earlier one, and is awaited
//     late. So the first gradients travel while backward goes on.
//
// A sharded model could gather every layer at the start, and keep every gradient to the end. So a
// gather starts only when the one before it is awaited, which is just before its first reader, and
// a reduce-scatter is awaited when the next one starts:
//
//   compute     | layer 1  | layer 2  | ... | backward 2 | backward 1 |
//   ranks       | gather 2 | gather 3 | ... | gather 1   | scatter 2  | scatter 1

#include <array>
#include <map>
#include <set>
#include <vector>

#include <llvm/ADT/SetVector.h>

#include "lowering/transforms/passes.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

using mlir::Value;

/// Why a step should wait for another.
enum Reason : uint8_t { kForData, kToAvoidCopy, kToKeepPair, kReasons };

/// Steps whose data is ready, best first.
enum Rank : uint8_t { kSends, kFreesMemory, kReady, kAwaits, kWouldLosePair, kWouldCopy };

class Scheduler {
 public:
  Scheduler(mlir::func::FuncOp function, int64_t least_bytes_to_hurry)
      : function_(function), least_bytes_to_hurry_(least_bytes_to_hurry) {
    for (mlir::Operation& op : function.front().without_terminator()) add_step(&op);
    for (mlir::OpOperand& output : ir::outputs_of(function)) {
      kept_.insert(output.get());
      const Value previous = ir::previous_of(output);
      if (!ir::is_donor(previous)) continue;
      kept_.insert(previous);
      in_place_.insert(output.get());
      overwrite_after_readers(output.get(), previous, kToAvoidCopy);
    }
    for (const Step& step : steps_) {
      for (const Value result : step.op->getResults()) {
        const mlir::OpOperand* base = ir::tie_of(result);
        if (base == nullptr) continue;
        kept_.insert(base->get());
        in_place_.insert(result);
        overwrite_after_readers(result, base->get(), kToAvoidCopy);
      }
    }
    add_donations();
    add_collectives();
  }

  void run() {
    for (int step = 0; step < std::ssize(steps_); ++step) rank(step);
    while (!candidates_.empty()) {
      const int next = std::get<2>(candidates_.extract(candidates_.begin()).value());
      Step& step = steps_[next];
      step.done = true;
      step.op->moveBefore(function_.front().getTerminator());
      for (const Value operand : step.operands) {
        std::set<int>& readers = readers_[operand];
        readers.erase(next);
        if (readers.size() == 1) rank(*readers.begin());
      }
      for (const auto [waiter, reason] : step.waiters) {
        --steps_[waiter].waits[reason];
        rank(waiter);
      }
    }
  }

 private:
  struct Step {
    mlir::Operation* op;
    llvm::SmallSetVector<Value, 4> operands;
    llvm::SmallVector<std::pair<int, Reason>> waiters;
    std::array<int, kReasons> waits{};
    Rank rank = kReady;
    /// Where in the user's order it belongs. An await with none goes when nothing else is ready.
    std::optional<int> place;
    /// It starts a collective, or is a fusion that only leads up to one.
    bool sends = false;
    bool done = false;
  };

  void add_step(mlir::Operation* op) {
    const auto number = static_cast<int>(steps_.size());
    numbers_[op] = number;
    steps_.push_back({.op = op});
    if (!mlir::isa<ir::AwaitOp>(op)) steps_.back().place = number;
    for (const Value operand : op->getOperands()) {
      if (!mlir::isa<mlir::TensorType>(operand.getType())) continue;
      steps_.back().operands.insert(operand);
      readers_[operand].insert(number);
      if (mlir::Operation* producer = operand.getDefiningOp()) {
        wait(number, numbers_.at(producer), kForData);
      }
    }
  }

  void wait(int waiter, int awaited, Reason reason) {
    steps_[awaited].waiters.emplace_back(waiter, reason);
    ++steps_[waiter].waits[reason];
  }

  void overwrite_after_readers(Value result, Value buffer, Reason reason) {
    const int writer = numbers_.at(result.getDefiningOp());
    for (const int reader : readers_[buffer]) {
      if (reader != writer) wait(writer, reader, reason);
    }
  }

  /// In `w = w - lr * g` nothing says that the new w replaces the old but the flow of data. So
  /// an output that is computed from a donor of its size waits for the donor's other readers.
  void add_donations() {
    llvm::MapVector<Value, Value> recipients;
    for (const mlir::OpOperand& output : ir::outputs_of(function_)) {
      const auto result = mlir::cast<mlir::OpResult>(output.get());
      if (in_place_.contains(result)) continue;
      auto step = mlir::cast<ir::StepOpInterface>(result.getOwner());
      for (const Value source : step.getSources(result.getResultNumber())) {
        if (ir::is_donor(source) && !kept_.contains(source) &&
            ir::type_of(source).bytes() == ir::type_of(result).bytes()) {
          recipients[source] = result;
          break;
        }
      }
    }
    for (const auto& [donor, recipient] : recipients)
      overwrite_after_readers(recipient, donor, kToKeepPair);
  }

  void add_collectives() {
    if (function_.getOps<ir::CollectiveOp>().empty()) return;
    const std::vector<bool> feeds_call = steps_that_feed_calls();
    // For a step that sends, the await that it follows, or -1.
    std::vector<int> gates(steps_.size(), -1);
    std::map<graph::Op, int> last_awaits;
    int previous = -1;
    for (auto collective : function_.getOps<ir::CollectiveOp>()) {
      const graph::Collective form = collective.getForm();
      const int number = numbers_.at(collective);
      const int await = numbers_.at(*collective->user_begin());
      if (previous >= 0) wait(number, previous, kForData);
      previous = number;
      steps_[number].sends = true;
      const int last = std::exchange(last_awaits.try_emplace(form.op, -1).first->second, await);
      if (form.op == graph::Op::AllGather) {
        gates[number] = last;
        steps_[await].place = first_user(steps_[await].op);
      } else if (last >= 0 && !form.is_between_two() && (!form.is_in_place() || feeds_call[last])) {
        steps_[last].place = number;
      }
    }
    const auto sends = [&](mlir::Operation* op) {
      return numbers_.contains(op) && steps_[numbers_.at(op)].sends;
    };
    for (int number = static_cast<int>(steps_.size()); number-- > 0;) {
      Step& step = steps_[number];
      if (mlir::isa<ir::FusionOp, ir::CopyOp>(step.op) &&
          llvm::all_of(step.op->getUsers(), sends)) {
        step.sends = true;
        gates[number] = step.op->use_empty() ? -1 : INT_MAX;
        for (mlir::Operation* user : step.op->getUsers())
          gates[number] = std::min(gates[number], gates[numbers_.at(user)]);
      }
      if (gates[number] >= 0) wait(number, gates[number], kForData);
    }
  }

  int first_user(mlir::Operation* op) const {
    auto first = static_cast<int>(steps_.size());
    for (mlir::Operation* user : op->getUsers())
      first = std::min(first, numbers_.lookup_or(user, first));
    return first;
  }

  /// An all-reduce within a layer does, and one of gradients does not.
  std::vector<bool> steps_that_feed_calls() const {
    std::vector<bool> feeds(steps_.size());
    for (size_t number = steps_.size(); number-- > 0;) {
      feeds[number] = llvm::any_of(steps_[number].op->getUsers(), [&](mlir::Operation* user) {
        return mlir::isa<ir::CustomCallOp>(user) ||
               (numbers_.contains(user) && feeds[numbers_.at(user)]);
      });
    }
    return feeds;
  }

  bool frees_memory(const Step& step) {
    int64_t freed = 0;
    for (const Value operand : step.operands) {
      const bool ours = mlir::isa<mlir::OpResult>(operand) || ir::is_donor(operand);
      if (ours && !kept_.contains(operand) && readers_[operand].size() == 1) {
        freed += ir::type_of(operand).bytes();
      }
    }
    int64_t allocated = 0;
    for (const Value result : step.op->getResults()) {
      if (!in_place_.contains(result)) allocated += ir::type_of(result).bytes();
    }
    return freed >= least_bytes_to_hurry_ && freed >= allocated;
  }

  void rank(int number) {
    Step& step = steps_[number];
    if (step.done || step.waits[kForData] > 0) return;
    candidates_.erase({step.rank, step.place.value_or(number), number});
    if (step.waits[kToAvoidCopy] > 0) {
      step.rank = kWouldCopy;
    } else if (step.waits[kToKeepPair] > 0) {
      step.rank = kWouldLosePair;
    } else if (mlir::isa<ir::AwaitOp>(step.op)) {
      step.rank = step.place ? kReady : kAwaits;
    } else if (step.sends) {
      step.rank = kSends;
    } else {
      step.rank = frees_memory(step) ? kFreesMemory : kReady;
    }
    candidates_.emplace(step.rank, step.place.value_or(number), number);
  }

  mlir::func::FuncOp function_;
  int64_t least_bytes_to_hurry_;
  std::vector<Step> steps_;
  llvm::DenseMap<mlir::Operation*, int> numbers_;
  /// Those that have not run yet.
  llvm::DenseMap<Value, std::set<int>> readers_;
  /// Values whose memory outlives their last reader.
  llvm::DenseSet<Value> kept_;
  /// Results that need no new memory.
  llvm::DenseSet<Value> in_place_;
  /// By rank, place and number.
  std::set<std::tuple<Rank, int, int>> candidates_;
};

}  // namespace

mlir::LogicalResult schedule(mlir::func::FuncOp function, int64_t least_bytes_to_hurry) {
  if (mlir::failed(ir::verify_steps(function))) return mlir::failure();
  Scheduler(function, least_bytes_to_hurry).run();
  return mlir::success();
}

}  // namespace tarry::lowering
