#include "lowering/targets/cuda/online_sums.h"

#include "lowering/targets/cuda/tiling.h"

namespace tarry::lowering::cuda {
namespace {

using graph::Op;
using mlir::Value;

ir::MapOp defined_as(Value value, Op primitive) {
  auto map = value.getDefiningOp<ir::MapOp>();
  return map && map.getPrimitive() == primitive ? map : nullptr;
}

/// The `x - shift` of a sum of their exponentials, or null.
ir::MapOp exponent_of(ir::AccumulateOp sum) {
  ir::MapOp term = defined_as(sum.getValue(), Op::Exp);
  if (sum.getPrimitive() != Op::Sum || !sum.getType().isF32() || !term) return nullptr;
  return defined_as(term.getInputs()[0], Op::Sub);
}

}  // namespace

bool OnlineSums::can_take(const KernelPlan& plan, size_t pass) {
  if (pass == 0 || pass >= plan.passes.size() || can_take(plan, pass - 1)) return false;
  if (pass + 1 == plan.passes.size() && !plan.iteration_stores.empty() && stores_in_last_pass(plan))
    return false;
  return llvm::all_of(plan.passes[pass], [&](ir::AccumulateOp sum) {
    ir::MapOp exponent = exponent_of(sum);
    return exponent && plan.passes_before(exponent.getInputs()[0]) < pass &&
           (plan.varies(exponent.getInputs()[1]) & plan.sequential).none();
  });
}

Carried OnlineSums::start() const {
  Carried carried;
  for (size_t i = 0; i < pass_.size(); ++i)
    carried.append({b_.neutral(Op::Max, b_.getF32Type()), b_.real(b_.getF64Type(), 0)});
  return carried;
}

void OnlineSums::add(llvm::MutableArrayRef<Value> carried, Point& at) const {
  const mlir::Type real = b_.getF32Type();
  for (const auto [number, op] : llvm::enumerate(pass_)) {
    Value& greatest = carried[2 * number];
    Value& sum = carried[2 * number + 1];
    Value x = b_.widen(body_.evaluate(exponent_of(op).getInputs()[0], at), at.lanes);
    if (at.active) x = b_.apply(Op::Where, {at.active, x, b_.neutral(Op::Max, real)});
    const Value next = b_.apply(Op::Maximum, {greatest, b_.fold_lanes(Op::Maximum, x)});
    // To subtract an infinity from itself would make a NaN that the row does not have.
    const Value is_infinite =
        b_.apply(Op::Eq, b_.getI1Type(), {b_.apply(Op::Abs, {next}), b_.neutral(Op::Min, real)});
    const Value shift = b_.apply(Op::Where, {is_infinite, b_.real(real, 0), next});
    const auto weight = [&](Value y) {
      const Value terms = b_.apply(Op::Exp, {b_.apply(Op::Sub, {y, shift})});
      return b_.resize(b_.fold_lanes(Op::Add, terms), b_.getF64Type());
    };
    sum = b_.apply(Op::Add, {b_.apply(Op::Mul, {sum, weight(greatest)}), weight(x)});
    greatest = next;
  }
}

Carried OnlineSums::finish(llvm::ArrayRef<Value> carried, Point& at) const {
  Carried parts;
  for (const auto [number, op] : llvm::enumerate(pass_)) {
    const Value shift = body_.evaluate(exponent_of(op).getInputs()[1], at);
    const Value scale = b_.apply(Op::Exp, {b_.apply(Op::Sub, {carried[2 * number], shift})});
    parts.push_back(
        b_.apply(Op::Mul, {b_.resize(carried[2 * number + 1], b_.getF32Type()), scale}));
  }
  return parts;
}

}  // namespace tarry::lowering::cuda
