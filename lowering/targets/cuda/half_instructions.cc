// These are written as PTX. Given its own conversions, LLVM would go on to narrow the arithmetic
// around them, and what a kernel does to a NaN would then depend on the optimizer.

#include "lowering/targets/cuda/half_instructions.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

namespace tarry::lowering::cuda {
namespace {

namespace LLVM = mlir::LLVM;
using mlir::Value;

Value instruction(LaneBuilder& b, mlir::Type type, llvm::StringRef text,
                  llvm::StringRef constraints, mlir::ValueRange operands) {
  LLVM::InlineAsmOp::Properties properties;
  properties.setAsmString(b.getStringAttr(text));
  properties.setConstraints(b.getStringAttr(constraints));
  return LLVM::InlineAsmOp::create(b, mlir::TypeRange(type), operands, properties).getRes();
}

llvm::SmallVector<Value> lanes_of(LaneBuilder& b, Value value) {
  if (LaneBuilder::lanes_of(value) == 0) return {value};
  return mlir::vector::ToElementsOp::create(b, value).getResults();
}

/// A scalar if `like` is one.
Value joined(LaneBuilder& b, llvm::ArrayRef<Value> lanes, Value like) {
  const int count = LaneBuilder::lanes_of(like);
  if (count == 0) return lanes[0];
  return mlir::vector::FromElementsOp::create(b, LaneBuilder::with_lanes(lanes[0].getType(), count),
                                              lanes.take_front(count));
}

/// One instruction rounds two lanes. A lone one goes twice.
Value narrow(LaneBuilder& b, Value real, mlir::Type half) {
  const llvm::StringRef text =
      half.isBF16() ? "cvt.rn.bf16x2.f32 $0, $1, $2;" : "cvt.rn.f16x2.f32 $0, $1, $2;";
  const mlir::Type word = b.getI32Type();
  const llvm::SmallVector<Value> reals = lanes_of(b, real);
  llvm::SmallVector<Value> halves;
  for (size_t low = 0; low < reals.size(); low += 2) {
    const size_t high = std::min(low + 1, reals.size() - 1);
    const Value pair = instruction(b, word, text, "=r,f,f", {reals[high], reals[low]});
    halves.push_back(b.apply(graph::Op::And, {pair, b.integer(word, 0xFFFF)}));
    halves.push_back(b.apply(graph::Op::ShiftRight, {pair, b.integer(word, 16)}));
  }
  return joined(b, halves, real);
}

Value widen_float16(LaneBuilder& b, Value bits) {
  const auto reals = llvm::map_to_vector(lanes_of(b, bits), [&](Value lane) {
    return instruction(b, b.getF32Type(), "cvt.f32.f16 $0, $1;", "=f,h",
                       b.resize(lane, b.getI16Type()));
  });
  return joined(b, reals, bits);
}

}  // namespace

const HalfInstructions kHalfInstructions = {.narrow = narrow, .widen_float16 = widen_float16};

}  // namespace tarry::lowering::cuda
