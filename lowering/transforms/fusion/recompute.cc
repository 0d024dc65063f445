// Autograd saves every step of a GELU that is written as a formula, in float32, though all of them
// follow from one 16-bit tensor. A norm's centred input lies between two kernels in the same way.
//
// What a group should read is a minimum cut through the elementwise ops above it. Each value is two
// nodes, and a cut passes either before it, or after its operands:
//
//   group --> needed(v) --[read it]--> computed(v) --[run its op]--> sink
//                                           '--> needed(each operand of v)

#include "lowering/transforms/fusion/recompute.h"

#include <functional>

#include "lowering/codegen/kernel_plan.h"
#include "lowering/transforms/fusion/flow_network.h"
#include "lowering/transforms/fusion/reads.h"
#include "lowering/transforms/pieces.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

using mlir::Value;

/// Bounds the search, and what a kernel grows by.
constexpr size_t kMostOps = 48;
/// A tensor with more readers is taken to be stored, so that no group looks at them all.
constexpr int kMostReads = 32;
/// Keeps the sum of a network's capacities from overflowing.
constexpr int64_t kMostElements = int64_t{1} << 40;

/// Whether it reads all of its operand in order, so that the op which makes that could join it.
bool takes_each_element(mlir::OpOperand& use) {
  auto op = mlir::dyn_cast<ir::FusibleOpInterface>(use.getOwner());
  return op && !is_tied(use) && op.getRead(use.getOperandNumber()).is_whole();
}

class Recomputer {
 public:
  Recomputer(mlir::func::FuncOp function, std::vector<Group>& groups, FusionOptions options)
      : groups_(groups), options_(options) {
    int calls = 0;
    for (auto [number, group] : llvm::enumerate(groups)) {
      calls_before_.push_back(group.domain ? calls : ++calls);
      for (mlir::Operation* op : group.ops) {
        places_[op] = number;
        for (const Value result : op->getResults()) {
          if (mlir::OpOperand* base = ir::tie_of(result))
            overwritten_.insert(ir::access_to(base->get()).tensor);
        }
      }
    }
    places_[function.front().getTerminator()] = groups.size();
    calls_before_.push_back(calls + 1);
    for (mlir::OpOperand& output : ir::outputs_of(function)) {
      if (const Value previous = ir::previous_of(output)) overwritten_.insert(previous);
    }
  }

  /// A value that a later group has stopped reading may be worth computing in an earlier one too.
  void run() {
    for (int sweep = 0; sweep < 2; ++sweep) {
      for (now_ = 0; now_ < groups_.size(); ++now_) {
        const std::optional<Domain>& domain = groups_[now_].domain;
        if (domain && domain->space().count() >= options_.least_to_recompute) adopt(choose());
      }
    }
  }

 private:
  /// The ops to compute again.
  llvm::SmallVector<mlir::Operation*> choose() {
    FlowNetwork network;
    llvm::DenseMap<std::pair<Value, mlir::Attribute>, int> needed;
    llvm::SmallVector<std::pair<mlir::Operation*, int>> computed;
    const auto need_operands = [&](mlir::Operation* user, int node) {
      auto op = mlir::cast<ir::FusibleOpInterface>(user);
      for (mlir::OpOperand* operand : ir::read_operands(op)) {
        const ir::Access read = op.getRead(operand->getOperandNumber());
        mlir::Operation* source = read.tensor.getDefiningOp();
        if (!read.exact || ir::is_generated(read.tensor) || (source && places_.at(source) == now_))
          continue;
        mlir::Attribute part;
        if (!read.is_whole()) part = ir::LayoutAttr::get(op.getContext(), read.layout.coalesced());
        auto [entry, is_new] = needed.try_emplace({read.tensor, part});
        if (is_new) {
          entry->second = network.add_node();
          int next = FlowNetwork::kSink;
          if (read.is_whole() && computed.size() < kMostOps && is_repeatable(source))
            next = computed.emplace_back(source, network.add_node()).second;
          network.add_edge(entry->second, next, options_.operations_per_byte * bytes_for(read));
        }
        network.add_edge(node, entry->second, FlowNetwork::kUncuttable);
      }
    };

    for (mlir::Operation* op : groups_[now_].ops) need_operands(op, FlowNetwork::kSource);
    // NOLINTNEXTLINE(modernize-loop-convert): it grows meanwhile
    for (size_t i = 0; i < computed.size(); ++i) {
      const auto [op, node] = computed[i];
      const int64_t count = std::min(ir::type_of(op->getResult(0)).numel(), kMostElements);
      network.add_edge(node, FlowNetwork::kSink, cost_of(*op) * count);
      need_operands(op, node);
    }
    if (computed.empty()) return {};

    const std::vector<bool> on_our_side = network.minimum_cut();
    llvm::SmallVector<mlir::Operation*> chosen;
    for (const auto& [op, node] : computed) {
      if (on_our_side[node]) chosen.push_back(op);
    }
    return chosen;
  }

  /// A later read of a buffer that is to be overwritten could force a copy of it, and one of a
  /// piece would keep its whole tensor.
  bool is_repeatable(mlir::Operation* op) const {
    auto map = mlir::dyn_cast_if_present<ir::MapOp>(op);
    return map && !reads_piece(map) && groups_[now_].domain->merged(Domain(map)) &&
           llvm::none_of(map.getInputs(), [&](Value input) {
             return overwritten_.contains(ir::access_to(input).tensor);
           });
  }

  /// What it costs the present group to have this from memory: the read, its share of a write that
  /// nothing else calls for, and as much again if nothing beyond the next library call keeps it.
  int64_t bytes_for(const ir::Access& read) const {
    const int64_t count = without_repeats(read.layout).numel();
    const int64_t bytes = std::min(count, kMostElements) * ir::element_bytes(read.tensor.getType());
    mlir::Operation* source = read.tensor.getDefiningOp();
    if (source == nullptr) return bytes;

    bool is_stored = !mlir::isa<ir::FusibleOpInterface>(source) || ir::tie_of(read.tensor);
    llvm::SmallDenseSet<size_t> later;
    bool is_kept = false;
    int reads = 0;
    const bool is_popular = any_read(read.tensor, [&](mlir::OpOperand& use) {
      const size_t place = places_.at(use.getOwner());
      if (place != places_.at(source)) is_stored |= place < now_ || !takes_each_element(use);
      if (place > now_) later.insert(place);
      is_kept |= calls_before_[place] > calls_before_[now_];
      return ++reads > kMostReads;
    });
    if (is_popular) return bytes;
    return bytes + (is_stored ? 0 : bytes / (later.size() + 1)) + (is_kept ? 0 : bytes);
  }

  void adopt(llvm::SmallVector<mlir::Operation*> originals) {
    Group& group = groups_[now_];
    std::optional<Domain> domain = group.domain;
    for (mlir::Operation* op : originals) {
      domain = domain->merged(Domain(mlir::cast<ir::FusibleOpInterface>(op)));
      if (!domain) return;
    }
    group.domain = std::move(domain);

    llvm::DenseMap<Value, Value> copies;
    llvm::SmallVector<mlir::Operation*, 1> ops;
    for (mlir::Operation* op : originals) {
      mlir::Operation* copy = mlir::OpBuilder(op).clone(*op);
      places_[copy] = now_;
      copies[op->getResult(0)] = copy->getResult(0);
    }
    // Each copy goes before its first reader, which orders the copies among themselves too.
    llvm::SmallPtrSet<mlir::Operation*, 16> placed;
    const std::function<void(mlir::Operation*)> place = [&](mlir::Operation* op) {
      if (!placed.insert(op).second) return;
      for (mlir::OpOperand& operand : op->getOpOperands()) {
        if (!ir::is_tensor(operand.get().getType()) || !takes_each_element(operand)) continue;
        const ir::Access read = ir::access_to(operand.get());
        const Value copy = copies.lookup(read.tensor);
        if (!copy) continue;
        place(copy.getDefiningOp());
        operand.set(mlir::OpBuilder(op).createOrFold<ir::ViewOp>(op->getLoc(), copy, read.layout));
      }
      ops.push_back(op);
    };
    for (mlir::Operation* op : group.ops) place(op);
    group.ops = std::move(ops);
    erase_unused(std::move(originals));
  }

  void erase_unused(llvm::SmallVector<mlir::Operation*> doubtful) {
    llvm::SmallPtrSet<mlir::Operation*, 16> erased;
    while (!doubtful.empty()) {
      mlir::Operation* op = doubtful.pop_back_val();
      if (erased.contains(op) || !mlir::isa<ir::MapOp>(op)) continue;
      if (any_read(op->getResult(0), [](mlir::OpOperand&) { return true; })) continue;
      for (const Value operand : op->getOperands()) {
        if (mlir::Operation* source = ir::access_to(operand).tensor.getDefiningOp())
          doubtful.push_back(source);
      }
      for (mlir::Operation* view : llvm::to_vector(op->getUsers())) view->erase();
      llvm::erase(groups_[places_.at(op)].ops, op);
      places_.erase(op);
      erased.insert(op);
      op->erase();
    }
  }

  std::vector<Group>& groups_;
  FusionOptions options_;
  /// The number of each op's group. The terminator comes after the last.
  llvm::DenseMap<mlir::Operation*, size_t> places_;
  /// By the same numbers. A library call counts itself.
  std::vector<int> calls_before_;
  llvm::DenseSet<Value> overwritten_;
  /// The group whose reads are being chosen.
  size_t now_ = 0;
};

}  // namespace

void recompute(mlir::func::FuncOp function, std::vector<Group>& groups, FusionOptions options) {
  Recomputer(function, groups, options).run();
}

}  // namespace tarry::lowering
