// A gather cannot share a kernel with what it picks from, so all of that would be stored for it. A
// loss would store every log-probability, to use one of each row. Instead:
//
//   gather(map(a, b), index)   ->   map(gather(a, index), gather(b, index))

#include "lowering/transforms/fusion/reads.h"
#include "lowering/transforms/passes.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

using mlir::Value;

/// A gather is moved if it picks no more than one element in this many.
constexpr int64_t kLeastSparsity = 16;
constexpr size_t kMostOpsPassed = 12;

/// A library may add its bias and round, unless a gather reads the sums too.
bool may_be_epilogue(ir::MapOp rounding) {
  auto sum = ir::access_to(rounding.getInputs()[0]).tensor.getDefiningOp<ir::MapOp>();
  return rounding.getPrimitive() == graph::Op::Convert && sum &&
         sum.getPrimitive() == graph::Op::Add && llvm::any_of(sum.getInputs(), [](Value term) {
           return ir::access_to(term).tensor.getDefiningOp<ir::LibraryOpInterface>() != nullptr;
         });
}

class Picker {
 public:
  Picker(ir::GatherOp gather, const llvm::DenseSet<Value>& updated)
      : gather_(gather),
        updated_(updated),
        b_(gather.getLoc(), gather),
        sizes_(ir::type_of(gather.getSource()).sizes) {}

  void run() {
    if (!passable(gather_.getSource())) return;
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
      return gather(
          b_.createOrFold<ir::ViewOp>(read.tensor, *read.layout.reshaped(sizes_), read.offset));
    }
    ++passed_;
    const auto inputs = llvm::map_to_vector(map.getInputs(), [&](Value x) { return pick(x); });
    return picked_[map] = ir::MapOp::create(b_, type_for(map), map.getPrimitive(), inputs);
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
