#include "lowering/codegen/accumulators.h"

#include "lowering/codegen/representation.h"

namespace tarry::lowering {

using graph::Op;
using mlir::Value;

Accumulators::Accumulators(LaneBuilder& builder, llvm::ArrayRef<ir::AccumulateOp> pass, int lanes,
                           bool is_short)
    : b_(builder) {
  for (ir::AccumulateOp op : pass) {
    const mlir::Type element = held_type(op.getType());
    if (!is_short && op.getPrimitive() == Op::Sum && !element.isInteger())
      blocked_.push_back(neutrals_.size());
    neutrals_.push_back(b_.neutral(op.getPrimitive(), LaneBuilder::with_lanes(element, lanes)));
  }
}

Carried Accumulators::start() const {
  Carried totals = neutrals_;
  for (const size_t i : blocked_) totals[i] = b_.resize(totals[i], b_.getF64Type());
  return totals;
}

Carried Accumulators::over(Value begin, Value end, int64_t step, Carried totals, Loop loop) const {
  if (blocked_.empty()) return loop(begin, end, std::move(totals));
  const int64_t block = kLongestChain * step;
  return emit_loop(b_, begin, end, block, totals, [&](Value first, Carried before) {
    const Value next = b_.apply(Op::Add, {first, b_.integer(first.getType(), block)});
    Carried fresh = before;
    for (const size_t i : blocked_) fresh[i] = neutrals_[i];
    Carried after = loop(first, b_.apply(Op::Minimum, {next, end}), std::move(fresh));
    for (const size_t i : blocked_)
      after[i] = b_.apply(Op::Add, {before[i], b_.resize(after[i], b_.getF64Type())});
    return after;
  });
}

Carried Accumulators::finish(Carried totals) const {
  for (const size_t i : blocked_)
    totals[i] = b_.resize(totals[i], mlir::getElementTypeOrSelf(neutrals_[i]));
  return totals;
}

}  // namespace tarry::lowering
