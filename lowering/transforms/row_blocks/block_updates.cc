// An embedding's gradient can be the largest value of a step, though its update needs each row just
// once. Where nothing else reads the gradient, both are made a block of rows at a time:
//
//   g = scatter(0, index, values) + matmul(a, b)       for each block:
//   w = update(w, g)                              ->     g = scatter(0, index - first, values) +
//   ...
//                                                        w[rows] = update(w[rows], g)
//
// Each element is computed as it was, since a scatter leaves out an index that is out of range.

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>

#include "lowering/transforms/legalize/tensor_builder.h"
#include "lowering/transforms/passes.h"
#include "lowering/transforms/rewriting.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

using mlir::Operation;
using mlir::Value;

constexpr int64_t kBlocks = 8;
constexpr int64_t kRowsAligned = 64;
constexpr int64_t kLeastElements = int64_t{1} << 22;
/// A weight is worth it if it has at least one in so many of the elements that the graph updates.
constexpr int64_t kLeastShare = 16;

/// The rows of a gradient that `op` could start, or zero.
int64_t rows_made_by(Operation* op) {
  if (auto scatter = mlir::dyn_cast<ir::ScatterOp>(op)) {
    const Dims sizes = TensorBuilder::sizes(scatter);
    const bool suits = graph::product(sizes, 0, scatter.getAxis()) == 1 &&
                       !ir::access_to(scatter.getIndex()).offset;
    return suits ? sizes[scatter.getAxis()] : 0;
  }
  auto matmul = mlir::dyn_cast<ir::MatmulOp>(op);
  return matmul && !matmul.getBase() && matmul.getType().getRank() == 2
             ? matmul.getType().getDimSize(0)
             : 0;
}

/// The ops that make a gradient and apply it. All of their results are as large as it.
class Update {
 public:
  explicit Update(Operation* source)
      : rows_(rows_made_by(source)),
        bytes_(ir::type_of(source->getResult(0)).bytes()),
        columns_(ir::type_of(source->getResult(0)).numel() / rows_) {
    members_.insert(source);
  }

  /// Finds the other ops. Returns whether they can run in blocks, and would then hold less.
  bool grow() {
    // NOLINTNEXTLINE(modernize-loop-convert): it grows meanwhile
    for (size_t i = 0; i < members_.size(); ++i) {
      Operation* op = members_[i];
      if (!llvm::all_of(op->getOpOperands(), [&](auto& use) { return add_operand(use); }) ||
          !llvm::all_of(op->getUses(), [&](auto& use) { return add_user(use); }))
        return false;
    }
    int64_t held = 0;
    for (const Value operand : operands_)
      held += states_.contains(operand) ? 0 : ir::type_of(operand).bytes();
    return !states_.empty() && !only_accumulates() && 4 * held <= 3 * bytes_;
  }

  void write_blocks() {
    last_ = *llvm::max_element(members_,
                               [](Operation* a, Operation* b) { return a->isBeforeInBlock(b); });
    TensorBuilder b(last_);
    const auto each =
        static_cast<int64_t>(llvm::alignTo(llvm::divideCeil(rows_, kBlocks), kRowsAligned));
    for (first_ = 0; first_ < rows_; first_ += each) {
      block_ = {.sizes = {std::min(each, rows_ - first_), columns_},
                .strides = {columns_, 1},
                .offset = first_ * columns_};
      pieces_.clear();
      const auto written = llvm::map_to_vector(
          states_, [&](const auto& entry) { return piece(b, entry.second.output->get()); });
      for (auto [entry, values] : llvm::zip(states_, written))
        entry.second.value = b.update(entry.second.value, block_, values);
    }
    for (auto& [input, state] : states_)
      state.output->set(b.reshape(state.value, TensorBuilder::sizes(state.output->get())));
  }

 private:
  /// An input that the ops replace, such as the weight or one of its moments.
  struct State {
    mlir::OpOperand* output;
    /// With the blocks so far written.
    Value value;
  };

  /// As for a micro-batch's gradient. Its matmul will add in place, and so hold nothing.
  bool only_accumulates() const {
    const auto& [input, state] = states_.front();
    auto add = ir::access_to(state.output->get()).tensor.getDefiningOp<ir::MapOp>();
    if (states_.size() > 1 || !add || add.getPrimitive() != graph::Op::Add) return false;
    return llvm::any_of(llvm::seq(2), [&](int side) {
      const ir::Access sum = ir::access_to(add.getOperand(side));
      return sum.tensor == input && sum.is_whole() && matmul_behind(add.getOperand(1 - side));
    });
  }

  /// Whether each row of the result needs only the same row of that operand.
  static bool goes_by_rows(mlir::OpOperand& use) {
    Operation* op = use.getOwner();
    if (mlir::isa<ir::ViewOp>(op)) return ir::access_to(op->getResult(0)).is_whole();
    return mlir::isa<ir::MapOp>(op) ||
           (mlir::isa<ir::ScatterOp>(op) && use.getOperandNumber() == 0);
  }

  bool can_join(Operation* op) const {
    if (mlir::isa<ir::ViewOp>(op)) return goes_by_rows(op->getOpOperand(0));
    return mlir::isa<ir::MapOp>(op) || rows_made_by(op) == rows_;
  }

  bool add_operand(mlir::OpOperand& use) {
    const ir::Access read = ir::access_to(use.get());
    Operation* source = read.tensor.getDefiningOp();
    if (goes_by_rows(use) && read.is_whole() && source != nullptr && can_join(source)) {
      members_.insert(use.get().getDefiningOp());
      return true;
    }
    if (!ir::is_generated(read.tensor)) operands_.insert(read.tensor);
    return !goes_by_rows(use) || read.layout.reshaped({rows_, columns_});
  }

  bool add_user(mlir::OpOperand& use) {
    if (mlir::isa<mlir::func::ReturnOp>(use.getOwner())) {
      const Value previous = ir::previous_of(use);
      return ir::is_donor(previous) &&
             ir::type_of(previous).dtype == ir::type_of(use.get()).dtype &&
             states_.insert({previous, {.output = &use, .value = previous}}).second;
    }
    members_.insert(use.getOwner());
    return goes_by_rows(use) && can_join(use.getOwner());
  }

  /// The present block's rows of a value, as a matrix.
  Value piece(TensorBuilder& b, Value value) {
    if (const Value known = pieces_.lookup(value)) return known;
    Operation* op = value.getDefiningOp();
    const Value made =
        members_.contains(op) ? b.reshape(computed(b, op), block_.sizes) : read(b, value);
    return pieces_[value] = made;
  }

  Value read(TensorBuilder& b, Value value) {
    const ir::Access access = ir::access_to(value);
    // Reading the latest state leaves each earlier one free to be overwritten.
    if (access.is_whole() && states_.contains(access.tensor))
      return b.view(states_[access.tensor].value, block_);
    graph::Layout layout = *access.layout.reshaped({rows_, columns_});
    layout.sizes = block_.sizes;
    layout.offset += first_ * layout.strides[0];
    return mlir::OpBuilder(last_).createOrFold<ir::ViewOp>(value.getLoc(), access.tensor, layout,
                                                           access.offset);
  }

  Value computed(TensorBuilder& b, Operation* op) {
    if (mlir::isa<ir::ViewOp>(op)) return piece(b, op->getOperand(0));
    llvm::SmallVector<Value> operands(op->getOperands());
    graph::Type type{.dtype = ir::type_of(op->getResult(0)).dtype, .sizes = block_.sizes};
    if (auto scatter = mlir::dyn_cast<ir::ScatterOp>(op)) {
      type.sizes = TensorBuilder::sizes(scatter);
      type.sizes[scatter.getAxis()] = block_.sizes[0];
      const ir::Access index = ir::access_to(scatter.getIndex());
      const Value first = b.constant(kInt64, static_cast<double>(first_));
      operands[0] = b.reshape(piece(b, operands[0]), type.sizes);
      operands[1] = b.view(b.map(graph::Op::Sub, {index.tensor, first}), index.layout);
    } else if (mlir::isa<ir::MatmulOp>(op)) {
      operands[0] = b.slice(operands[0], 0, first_, block_.sizes[0]);
    } else {
      for (Value& operand : operands) operand = piece(b, operand);
    }
    Operation* copy = mlir::OpBuilder(last_).clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(ir::tensor_type(op->getContext(), type));
    return copy->getResult(0);
  }

  int64_t rows_;
  int64_t bytes_;
  int64_t columns_;
  llvm::SetVector<Operation*> members_;
  /// What the members read of other tensors, which must now live until the last block.
  llvm::SetVector<Value> operands_;
  llvm::MapVector<Value, State> states_;
  /// The blocks are written before it.
  Operation* last_ = nullptr;
  /// The present block, and its pieces.
  int64_t first_ = 0;
  graph::Layout block_;
  llvm::DenseMap<Value, Value> pieces_;
};

}  // namespace

mlir::LogicalResult block_updates(mlir::func::FuncOp function) {
  int64_t updated = 0;
  llvm::SmallDenseSet<int64_t> sizes;
  for (mlir::OpOperand& output : ir::outputs_of(function)) {
    if (!ir::is_donor(ir::previous_of(output))) continue;
    updated += ir::type_of(output.get()).numel();
    sizes.insert(ir::type_of(output.get()).numel());
  }
  const auto may_start = [&](Operation* op) {
    if (rows_made_by(op) < kBlocks * kRowsAligned) return false;
    const int64_t count = ir::type_of(op->getResult(0)).numel();
    return count >= std::max(kLeastElements, updated / kLeastShare) && sizes.contains(count);
  };
  if (llvm::none_of(llvm::make_pointer_range(function.front()), may_start)) return mlir::success();
  if (mlir::failed(compose_views(function))) return mlir::failure();
  // The ops that blocks have replaced reach no output, and so start nothing again.
  for (Operation* source :
       llvm::filter_to_vector(llvm::make_pointer_range(function.front()), may_start)) {
    if (Update update(source); update.grow()) update.write_blocks();
  }
  ir::erase_dead_ops(function);
  return mlir::success();
}

}  // namespace tarry::lowering
