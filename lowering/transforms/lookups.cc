// A gather cannot share a kernel with what it picks from, so all of that would be stored for it. A
// loss would store every log-probability, to use one of each row. Instead:
//
//   gather(map(a, b), index)   ->   map(gather(a, index), gather(b, index))
//
// Where a kernel goes along each row anyway, that one picks the row's element as it passes. The row
// then has no later reader, and the kernel can write its gradient over it:
//
//   gather(a, index)   ->   sum(where(iota == index, a, 0))

#include "lowering/transforms/fusion/reads.h"
#include "lowering/transforms/legalize/tensor_builder.h"
#include "lowering/transforms/matching.h"
#include "lowering/transforms/passes.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

using mlir::Value;

/// A gather is moved if it picks no more than one element in this many.
constexpr int64_t kLeastSparsity = 16;
constexpr size_t kMostOpsPassed = 12;
/// Shorter rows take little memory, and a gather of them little time.
constexpr int64_t kShortestSweptRow = 1024;

class Picker {
 public:
  Picker(ir::GatherOp gather, const llvm::DenseSet<Value>& updated)
      : gather_(gather),
        updated_(updated),
        b_(gather.getLoc(), gather),
        sizes_(ir::type_of(gather.getSource()).sizes) {}

  void run() {
    is_swept_ = is_near_row_reduction();
    if (!is_swept_ && !passable(gather_.getSource())) return;
    const Value picked = pick(gather_.getSource());
    // An index out of range still gives zero, whatever the ops make of zeros.
    const mlir::RankedTensorType flags = gather_.getSource().getType().clone(b_.getI1Type());
    const Value in_range = gather(ir::ConstantOp::create(b_, ir::literal(flags, 1)));
    const Value zeros = ir::ConstantOp::create(b_, ir::literal(gather_.getType(), 0));
    gather_.replaceAllUsesWith(
        ir::MapOp::create(b_, gather_.getType(), graph::Op::Where, {in_range, picked, zeros})
            .getResult());
  }

 private:
  /// The op that makes `value`, if each of its operands can be read in the source's shape.
  ir::MapOp passable(Value value) const {
    const ir::Access read = ir::access_to(value);
    auto map = read.tensor.getDefiningOp<ir::MapOp>();
    const auto fits = [&](Value input) {
      const ir::Access operand = ir::access_to(input);
      return operand.layout.reshaped(sizes_).has_value() && !updated_.contains(operand.tensor);
    };
    // An output is stored anyway, and so is what no later kernel could compute again because an
    // operand has been updated. Either may be stored over an operand, which is then gone.
    return map && !any_read(map, is_returned) && !may_be_epilogue(map) && read.is_whole() &&
                   llvm::all_of(map.getInputs(), fits)
               ? map
               : nullptr;
  }

  Value pick(Value value) {
    ir::MapOp map = passable(value);
    if (const Value known = map ? picked_.lookup(map) : nullptr) return known;
    if (!map || passed_ == kMostOpsPassed) {
      const ir::Access read = ir::access_to(value);
      graph::Layout layout = *read.layout.reshaped(sizes_);
      const bool is_one_for_row = is_swept_ && layout.strides.back() == 0;
      if (is_one_for_row) layout.sizes.back() = 1;
      const Value source = b_.createOrFold<ir::ViewOp>(read.tensor, layout, read.offset);
      if (is_one_for_row) return source;
      return is_swept_ && read.is_whole() && !ir::is_generated(read.tensor) &&
                     graph::is_float(ir::type_of(source).dtype)
                 ? sum_of_picked(source)
                 : gather(source);
    }
    ++passed_;
    const auto inputs = llvm::map_to_vector(map.getInputs(), [&](Value x) { return pick(x); });
    return picked_[map] = ir::MapOp::create(b_, type_for(map), map.getPrimitive(), inputs);
  }

  /// Whether it picks one element of each row, from what a reduction of each row reads or leads to.
  bool is_near_row_reduction() {
    const auto axis = static_cast<int64_t>(gather_.getAxis());
    const int64_t length = sizes_.back();
    if (axis + 1 != std::ssize(sizes_) || length < kShortestSweptRow ||
        gather_.getType().getNumElements() * length != graph::numel(sizes_))
      return false;
    const auto reduces_rows = [&](mlir::Operation* op) {
      auto reduce = mlir::dyn_cast<ir::ReduceOp>(op);
      return reduce && reduce.getSpace() == ir::Space{graph::numel(sizes_) / length, length, 1};
    };
    llvm::SmallVector<Value> values = {gather_.getSource()};
    for (size_t next = 0; next < std::min(values.size(), 2 * kMostOpsPassed); ++next) {
      const Value tensor = ir::access_to(values[next]).tensor;
      mlir::Operation* op = tensor.getDefiningOp();
      if (op == nullptr) continue;
      if (reduces_rows(op) ||
          any_read(tensor, [&](mlir::OpOperand& read) { return reduces_rows(read.getOwner()); }))
        return true;
      if (mlir::isa<ir::MapOp>(op)) llvm::append_range(values, op->getOperands());
    }
    return false;
  }

  Value sum_of_picked(Value source) {
    TensorBuilder b(gather_);
    const Dtype dtype = ir::type_of(source).dtype;
    const Dtype sums = graph::widened(dtype);
    const Value is_picked = b.map(graph::Op::Eq, {b.iota({sizes_.back()}), gather_.getIndex()});
    const Value terms =
        b.map(graph::Op::Where, {is_picked, b.convert(source, sums), b.constant(sums, 0, sizes_)});
    return b.convert(b.reduce(graph::Op::Sum, terms, sizes_.size() - 1), dtype);
  }

  Value gather(Value source) {
    return ir::GatherOp::create(b_, type_for(source), source, gather_.getIndex(),
                                gather_.getAxis());
  }

  mlir::RankedTensorType type_for(Value source) {
    return gather_.getType().clone(mlir::getElementTypeOrSelf(source));
  }

  ir::GatherOp gather_;
  const llvm::DenseSet<Value>& updated_;
  mlir::ImplicitLocOpBuilder b_;
  Dims sizes_;
  llvm::DenseMap<mlir::Operation*, Value> picked_;
  size_t passed_ = 0;
  bool is_swept_ = false;
};

}  // namespace

mlir::LogicalResult hoist_gathers(mlir::func::FuncOp function) {
  llvm::DenseSet<Value> updated;
  for (mlir::OpOperand& output : ir::outputs_of(function)) {
    if (const Value previous = ir::previous_of(output)) updated.insert(previous);
  }
  for (ir::GatherOp gather : llvm::to_vector(function.getOps<ir::GatherOp>())) {
    if (gather.getType().getNumElements() * kLeastSparsity <=
        gather.getSource().getType().getNumElements())
      Picker(gather, updated).run();
  }
  ir::erase_dead_ops(function);
  return mlir::success();
}

}  // namespace tarry::lowering
