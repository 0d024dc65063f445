#include <utility>

#include "lowering/backend.h"
#include "lowering/transforms/passes.h"
#include "lowering/transforms/pieces.h"
#include "mlir_dialect/annotations.h"
#include "mlir_dialect/calls.h"

namespace tarry::lowering {
namespace {

using mlir::Value;

Value computed(mlir::OpBuilder builder, Value value) {
  return ir::MapOp::create(builder, value.getLoc(), value.getType(), graph::Op::Identity, value);
}

/// Makes `use` read a buffer of its own, filled just before.
void compute_for(mlir::OpOperand& use) {
  use.set(computed(mlir::OpBuilder(use.getOwner()), use.get()));
}

class Materializer {
 public:
  Materializer(mlir::func::FuncOp function, const Backend& backend)
      : function_(function), backend_(backend) {}

  mlir::LogicalResult run() {
    for (auto view : function_.getOps<ir::ViewOp>()) {
      if (view.getBase().getDefiningOp<ir::ViewOp>()) share_computed(view.getBaseMutable());
    }
    copy_lasting_pieces(function_);
    for (auto op : function_.getOps<ir::TiedOpInterface>()) prepare_base(op);
    for (auto op : llvm::make_early_inc_range(function_.getOps<ir::CustomCallOp>()))
      bind_inputs(op);
    for (auto op : llvm::make_early_inc_range(function_.getOps<ir::LibraryOpInterface>())) {
      if (mlir::failed(make_call(op))) return mlir::failure();
    }
    for (auto collective : function_.getOps<ir::CollectiveOp>())
      collective.getBaseMutable().set(ir::access_to(collective.getBase()).tensor);
    prepare_outputs();
    ir::erase_dead_ops(function_);
    return mlir::success();
  }

 private:
  /// Makes `use` read a buffer that other readers of the same value share.
  void share_computed(mlir::OpOperand& use) {
    Value& shared = computed_[use.get()];
    if (!shared || !shared.getDefiningOp()->isBeforeInBlock(use.getOwner())) {
      shared = computed(mlir::OpBuilder(use.getOwner()), use.get());
    }
    use.set(shared);
  }

  void prepare_base(ir::TiedOpInterface writer) {
    mlir::OpOperand* base = writer.getTiedOperand(0);
    if (base == nullptr) return;
    if (!ir::is_buffer(base->get())) {
      compute_for(*base);
      return;
    }
    const Value buffer = ir::access_to(base->get()).tensor;
    for (mlir::Operation* user : llvm::to_vector(buffer.getUsers())) {
      auto view = mlir::dyn_cast<ir::ViewOp>(user);
      if (view && view.getType().getNumElements() < ir::type_of(buffer).numel()) {
        rescue(view, writer);
      }
    }
  }

  /// Saves a small view of what `writer` overwrites, so that the whole need not be copied for it.
  static void rescue(ir::ViewOp view, ir::TiedOpInterface writer) {
    auto fusible = mlir::dyn_cast<ir::FusibleOpInterface>(*writer);
    const bool writer_is_safe =
        fusible && reads_before_writing(ir::access_to(view), fusible.getWrite());
    Value saved;
    for (mlir::OpOperand& use : llvm::make_early_inc_range(view->getUses())) {
      if (use.getOwner() == writer ? writer_is_safe : use.getOwner()->isBeforeInBlock(writer)) {
        continue;
      }
      mlir::OpBuilder builder(writer);
      if (!saved) saved = computed(builder, builder.clone(*view)->getResult(0));
      use.set(saved);
    }
  }

  /// An input is read in place if the thunk takes its layout, and otherwise from a dense copy.
  /// `buffer` is that input's in `call`, and is dense so far.
  ir::Access bind(mlir::OpOperand& use, graph::Call::Buffer& buffer, const graph::Call& call) {
    const ir::Access access = ir::access_to(use.get());
    const graph::Call::Buffer dense = std::exchange(buffer, ir::buffer_of(access));
    if (ir::is_generated(access.tensor) || !backend_.accepts(call)) {
      share_computed(use);
      buffer = dense;
    }
    return ir::access_to(use.get());
  }

  /// For a call that an earlier stage made on whole values, some of which have no buffer.
  void bind_inputs(ir::CustomCallOp op) {
    const auto needs_buffer = [](Value input) {
      return input.getDefiningOp<ir::ViewOp>() || ir::is_generated(input);
    };
    if (llvm::none_of(op.getInputs(), needs_buffer)) return;
    graph::Call call = op.getCall();
    llvm::SmallVector<ir::Access> inputs = op.getInputAccesses();
    for (auto [use, input, buffer] : llvm::zip(op.getInputsMutable(), inputs, call.operands)) {
      if (needs_buffer(use.get())) input = bind(use, buffer, call);
    }
    mlir::IRRewriter(op).replaceOpWithNewOp<ir::CustomCallOp>(op, op->getResultTypes(), call,
                                                              inputs, op.getBases());
  }

  /// The update that only puts `result` into a new tensor, in another order.
  static ir::UpdateOp reordering_of(Value result) {
    auto update = result.hasOneUse() ? mlir::dyn_cast<ir::UpdateOp>(*result.user_begin()) : nullptr;
    const bool reorders =
        update && update.getBase().getDefiningOp<ir::EmptyOp>() && !update.getOffset() &&
        !ir::tie_of(result) && update.getLayout().getValue().offset == 0 &&
        update.getLayout().getValue().is_permutation_of(update.getType().getNumElements());
    return reorders ? update : nullptr;
  }

  /// A result is written in the order that it is wanted in, if the thunk takes that.
  mlir::LogicalResult make_call(ir::LibraryOpInterface op) {
    graph::Call call = ir::call_of(op);
    if (!backend_.accepts(call)) return op.emitOpError("has no thunk: expand and widen first");
    llvm::SmallVector<Value> results(op->getResults());
    if (mlir::isa<ir::AttentionOp>(op) && results.size() > 3 && results.back().use_empty()) {
      results.pop_back();
      call.results.pop_back();
    }
    for (auto [result, buffer] : llvm::zip(results, call.results)) {
      ir::UpdateOp update = reordering_of(result);
      if (!update) continue;
      const graph::Layout dense = std::exchange(buffer.layout, update.getLayout().getValue());
      if (backend_.accepts(call)) {
        result = update;
      } else {
        buffer.layout = dense;
      }
    }
    llvm::SmallVector<ir::Access, 3> inputs;
    for (auto [use, buffer] : llvm::zip(ir::call_inputs(op), call.operands))
      inputs.push_back(bind(*use, buffer, call));
    llvm::SmallVector<Value> bases;
    for (const Value result : op->getResults()) {
      if (const mlir::OpOperand* base = ir::tie_of(result))
        bases.push_back(ir::access_to(base->get()).tensor);
    }
    mlir::IRRewriter rewriter(op);
    auto made = ir::CustomCallOp::create(rewriter, op.getLoc(),
                                         mlir::ValueRange(results).getTypes(), call, inputs, bases);
    rewriter.replaceAllUsesWith(results, made.getResults());
    return mlir::success();
  }

  /// After the cut no two storages share a buffer, so each output needs a result of its own.
  void prepare_outputs() {
    llvm::SmallVector<mlir::OpOperand*> outputs(
        llvm::make_pointer_range(ir::outputs_of(function_)));
    // Where two outputs are one value, the one that stays in its storage's buffer is the original.
    std::ranges::sort(outputs, {}, [](mlir::OpOperand* output) {
      return std::pair(!ir::previous_of(*output), output->getOperandNumber());
    });

    llvm::DenseSet<Value> taken;
    mlir::OpBuilder builder(function_.getContext());
    for (mlir::OpOperand* output : outputs) {
      const Value value = output->get();
      if (ir::is_generated(value)) {
        compute_for(*output);
        continue;
      }
      builder.setInsertionPointAfterValue(value);
      Value buffer = ir::is_buffer(value) ? ir::access_to(value).tensor : computed(builder, value);
      if (mlir::isa<mlir::BlockArgument>(buffer) || !taken.insert(buffer).second) {
        builder.setInsertionPointAfterValue(buffer);
        buffer = ir::CopyOp::create(builder, buffer.getLoc(), buffer);
      }
      output->set(buffer);
    }
    function_.setType(builder.getFunctionType(
        function_.getArgumentTypes(), function_.front().getTerminator()->getOperandTypes()));
  }

  mlir::func::FuncOp function_;
  const Backend& backend_;
  llvm::DenseMap<Value, Value> computed_;
};

}  // namespace

mlir::LogicalResult materialize(mlir::func::FuncOp function, const Backend& backend) {
  if (!llvm::all_of(function.getResultTypes(), llvm::IsaPred<mlir::TensorType>)) {
    return function.emitOpError("must return tensors only");
  }
  return Materializer(function, backend).run();
}

}  // namespace tarry::lowering
