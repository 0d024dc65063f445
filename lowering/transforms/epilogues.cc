// Work that the thunk of a matmul or a convolution can do as it writes its result.
//
// Activations, norms and batch norm's statistics are not among it. Backward needs their inputs, so
// those are stored either way, and a fusion could save only their trip through memory. That is 1%
// to 4% of the published models' steps on a CPU.

#include <mlir/IR/PatternMatch.h>

#include "graph/rounded_call.h"
#include "lowering/backend.h"
#include "lowering/transforms/matching.h"
#include "lowering/transforms/passes.h"
#include "mlir_dialect/annotations.h"
#include "mlir_dialect/calls.h"

namespace tarry::lowering {
namespace {

using graph::Op;
using mlir::Value;

bool is_product(mlir::Operation* op) {
  auto call = mlir::dyn_cast<ir::CustomCallOp>(op);
  const std::optional<Op> primitive = call ? graph::op_named(call.getCallee()) : std::nullopt;
  return primitive == Op::Matmul || primitive == Op::Convolve;
}

/// Those with no epilogue and no base, whose result has one use.
llvm::SmallVector<ir::CustomCallOp> plain_calls(mlir::func::FuncOp function) {
  return llvm::filter_to_vector(function.getOps<ir::CustomCallOp>(), [](ir::CustomCallOp call) {
    return is_product(call) && call.getInputs().size() == 2 && call.getBases().empty() &&
           call->hasOneUse();
  });
}

/// A matmul cannot write over its operands, so such a result could need a copy.
bool replaces_an_input(Value result) {
  return llvm::any_of(result.getUses(), [](mlir::OpOperand& use) {
    return mlir::isa<mlir::func::ReturnOp>(use.getOwner()) && ir::previous_of(use);
  });
}

/// Creates, at the builder's place, the matmul that adds `bias` and so stands for `sum`. The access
/// is over the result's elements. Null unless it reads one row for all, and a thunk takes the call.
Value with_bias(mlir::OpBuilder builder, ir::CustomCallOp matmul, const ir::Access& bias, Value sum,
                const Backend& backend) {
  graph::Call call = matmul.getCall();
  graph::Call::Buffer& result = call.results[0];
  // A convolution's rows are its channels, which must then be last in memory.
  const size_t axis = graph::op_named(call.name) == Op::Convolve ? 1 : result.layout.rank() - 1;
  const int64_t columns = result.layout.sizes[axis];
  if (result.layout.strides[axis] != 1) return {};
  const graph::Layout in_each_row{.sizes = {result.layout.numel() / columns, columns},
                                  .strides = {0, 1}};
  if (!bias.exact || bias.offset || bias.layout.coalesced() != in_each_row.coalesced() ||
      ir::type_of(bias.tensor).dtype != ir::type_of(sum).dtype || replaces_an_input(sum)) {
    return {};
  }
  llvm::SmallVector<ir::Access> inputs = matmul.getInputAccesses();
  inputs.push_back({.tensor = bias.tensor, .layout = graph::Layout::dense(columns)});
  call.operands.push_back(ir::buffer_of(inputs.back()));
  result.dtype = ir::type_of(sum).dtype;
  if (!backend.accepts(call)) return {};
  return ir::CustomCallOp::create(builder, matmul.getLoc(), mlir::TypeRange(sum.getType()), call,
                                  inputs, mlir::ValueRange())
      .getResult(0);
}

/// `value` as an access to what it was converted from, before or after any view.
ir::Access before_conversion(Value value) {
  ir::Access access = ir::access_to(value);
  auto conversion = access.tensor.getDefiningOp<ir::MapOp>();
  if (!conversion || conversion.getPrimitive() != Op::Convert) return access;
  const Value source = conversion.getInputs()[0];
  if (access.is_whole()) return ir::access_to(source);
  if (ir::is_buffer(source)) access.tensor = ir::access_to(source).tensor;
  return access;
}

/// The bias, if `fusion` does nothing but add something to `matmul`.
std::optional<ir::Access> addend_of(ir::FusionOp fusion, Value matmul) {
  const auto ops = llvm::to_vector(llvm::make_pointer_range(*fusion.getBody()));
  if (ops.size() != 4 || fusion.getNumResults() != 1 || !fusion.getBases().empty()) return {};
  auto sum = mlir::dyn_cast<ir::MapOp>(ops[2]);
  if (!sum || sum.getPrimitive() != Op::Add ||
      !llvm::all_of(sum.getInputs(), [](Value term) { return term.hasOneUse(); })) {
    return {};
  }
  llvm::SmallVector<ir::Access> reads = fusion.getReads();
  if (reads.size() != 2 || !fusion.getWrites(0).front().is_whole()) return {};
  if (reads[0].tensor != matmul) std::swap(reads[0], reads[1]);
  if (!reads[0].is_whole() || reads[1].tensor == matmul) return {};
  return reads[1];
}

/// The float32 input that `tensor` is a 16-bit copy of, if only a few products read that copy. More
/// of them would rather read half the bytes.
Value weight_behind(Value tensor) {
  constexpr size_t kMostReads = 4;
  auto cast = tensor.getDefiningOp<ir::MapOp>();
  if (!cast || cast.getPrimitive() != Op::Convert || !graph::is_half(ir::type_of(tensor).dtype))
    return nullptr;
  const ir::Access source = ir::access_to(cast.getInputs()[0]);
  const auto is_operand = [](mlir::OpOperand& use) {
    return is_product(use.getOwner()) && use.getOperandNumber() < 2;
  };
  const bool suits = source.is_whole() && mlir::isa<mlir::BlockArgument>(source.tensor) &&
                     ir::type_of(source.tensor).dtype == kFloat32 &&
                     !tensor.hasNUsesOrMore(kMostReads + 1) &&
                     llvm::all_of(tensor.getUses(), is_operand);
  return suits ? source.tensor : nullptr;
}

/// The conversion to float32 that only a graph's outputs read, and that is the one reader of a
/// product.
ir::MapOp gradient_after(ir::CustomCallOp product) {
  const Value result = product.getResult(0);
  const bool is_plain = product.getInputs().size() == 2 && product.getBases().empty() &&
                        graph::is_half(ir::type_of(result).dtype);
  ir::MapOp cast = is_plain ? sole_reader(result, Op::Convert) : nullptr;
  const bool suits = cast && ir::type_of(cast.getType()).dtype == kFloat32 &&
                     !replaces_an_input(cast) &&
                     llvm::all_of(cast->getUsers(), llvm::IsaPred<mlir::func::ReturnOp>);
  return suits ? cast : nullptr;
}

}  // namespace

// round(matmul + widen(bias)) -> matmul with a bias
mlir::LogicalResult fold_rounding(mlir::func::FuncOp function, const Backend& backend) {
  bool changed = false;
  for (ir::CustomCallOp matmul : plain_calls(function)) {
    const Dtype narrow = ir::type_of(matmul.getInputs()[0]).dtype;
    ir::MapOp sum = graph::is_half(narrow) ? sole_reader(matmul.getResult(0), Op::Add) : nullptr;
    ir::MapOp rounding = sum ? sole_reader(sum, Op::Convert) : nullptr;
    if (!rounding || ir::type_of(rounding.getType()).dtype != narrow) continue;

    const bool is_left = ir::access_to(sum.getInputs()[0]).tensor == matmul.getResult(0);
    const ir::Access bias = before_conversion(sum.getInputs()[is_left ? 1 : 0]);
    if (ir::is_generated(bias.tensor)) continue;
    if (const Value folded =
            with_bias(mlir::OpBuilder(rounding), matmul, bias, rounding, backend)) {
      rounding.replaceAllUsesWith(folded);
      changed = true;
    }
  }
  if (changed) ir::erase_dead_ops(function);
  return mlir::success();
}

mlir::LogicalResult fold_casts(mlir::func::FuncOp function, const Backend& backend) {
  for (ir::CustomCallOp product : llvm::to_vector(function.getOps<ir::CustomCallOp>())) {
    if (!is_product(product)) continue;
    graph::Call call = product.getCall();
    llvm::SmallVector<ir::Access> inputs = product.getInputAccesses();
    bool changes = false;
    for (const size_t operand : {0, 1}) {
      const Value weight = weight_behind(inputs[operand].tensor);
      if (!weight) continue;
      inputs[operand].tensor = weight;
      graph::widen_operand(call, operand);
      changes = true;
    }
    ir::MapOp gradient = gradient_after(product);
    if (gradient) graph::widen_result(call);
    if ((!changes && !gradient) || !backend.accepts(call)) continue;
    Value replaced = gradient ? gradient.getResult() : product.getResult(0);
    mlir::OpBuilder builder(product);
    replaced.replaceAllUsesWith(ir::CustomCallOp::create(builder, product.getLoc(),
                                                         mlir::TypeRange(replaced.getType()), call,
                                                         inputs, product.getBases())
                                    .getResult(0));
  }
  ir::erase_dead_ops(function);
  return mlir::success();
}

mlir::LogicalResult fold_bias(mlir::func::FuncOp function, const Backend& backend) {
  for (ir::CustomCallOp matmul : plain_calls(function)) {
    auto fusion = mlir::dyn_cast<ir::FusionOp>(*matmul->user_begin());
    const std::optional<ir::Access> bias =
        fusion ? addend_of(fusion, matmul.getResult(0)) : std::nullopt;
    if (!bias) continue;
    if (mlir::Operation* source = bias->tensor.getDefiningOp();
        source && matmul->isBeforeInBlock(source))
      continue;
    if (const Value folded =
            with_bias(mlir::OpBuilder(matmul), matmul, *bias, fusion.getResult(0), backend)) {
      fusion.getResult(0).replaceAllUsesWith(folded);
      fusion.erase();
      matmul.erase();
    }
  }
  return mlir::success();
}

}  // namespace tarry::lowering
