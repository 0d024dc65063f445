#include "lowering/targets/cpu/vector_calls.h"

#include <fmt/format.h>

#include <llvm/ADT/Sequence.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include "lowering/codegen/control_flow.h"
#include "lowering/codegen/math_calls.h"

namespace tarry::lowering::cpu {
namespace {

namespace math = mlir::math;
using graph::Op;
using mlir::Value;

/// The form that is right to one unit in the last place, or the nearest to that. It is one of the
/// deterministic ones, since the others choose their method by all of a vector's lanes.
std::string symbol_for(mlir::Operation* op, mlir::Type element, int lanes,
                       const microkernels::VectorUnit& unit) {
  const bool fuses = unit.fuses_multiply_add;
  const char* accuracy = mlir::isa<mlir::arith::RemFOp>(op) ? ""
                         : mlir::isa<math::ErfcOp>(op)      ? "u15"
                                                            : "u10";
  const char* instructions = fuses ? "advsimd" : "sse2";
  if (unit.bytes == 32) instructions = fuses ? "avx2" : "avx";
  if (unit.has_avx512()) instructions = "avx512f";
  return fmt::format("Sleef_{}inz_{}{}{}_{}{}", fuses ? 'f' : 'c', c_name(op).str(),
                     element.isF32() ? 'f' : 'd', lanes, accuracy, instructions);
}

/// The lanes whose arguments are too large for SLEEF, which gives up early there. Null if it takes
/// any.
Value is_beyond(LaneBuilder& b, mlir::Operation* op) {
  const mlir::Type type = op->getResult(0).getType();
  const auto bound = [&](double single, double twice) {
    return b.real(type, mlir::getElementTypeOrSelf(type).isF32() ? single : twice);
  };
  Value most;
  if (mlir::isa<math::SinhOp, math::CoshOp>(op)) most = bound(88, 709);
  if (mlir::isa<math::AsinhOp, math::AcoshOp, math::Log1pOp>(op)) most = bound(1e19, 1e154);
  if (mlir::isa<mlir::arith::RemFOp>(op)) {
    const Value divisor =
        b.apply(Op::Minimum, {b.apply(Op::Abs, {op->getOperand(1)}), bound(1, 1)});
    most = b.apply(Op::Mul, {divisor, bound(1e30, 1e290)});
  }
  return most ? b.apply(Op::Lt, b.getI1Type(), {most, b.apply(Op::Abs, {op->getOperand(0)})})
              : Value();
}

Value call_in_vectors(LaneBuilder& b, mlir::Operation* op, mlir::ModuleOp module,
                      const microkernels::VectorUnit& unit) {
  const mlir::Type element = mlir::getElementTypeOrSelf(op->getResult(0));
  const int width = static_cast<int>(8 * unit.bytes / element.getIntOrFloatBitWidth());
  const int lanes = std::max(LaneBuilder::lanes_of(op->getResult(0)), 1);
  const auto callee =
      declare_function(module, symbol_for(op, element, width, unit),
                       LaneBuilder::with_lanes(element, width), op->getNumOperands());
  const auto some_lanes = [&](Value x, Value y, int64_t first, int64_t count, int64_t among) {
    return b.shuffle(x, y, llvm::map_to_vector(llvm::seq(count), [&](int64_t lane) {
                       return (first + lane) % among;
                     }));
  };

  llvm::SmallVector<Value> parts;
  for (int first = 0; first < lanes; first += width) {
    const auto arguments = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      const Value vector = b.widen(operand, lanes);
      return some_lanes(vector, vector, first, width, lanes);
    });
    parts.push_back(mlir::LLVM::CallOp::create(b, callee, arguments).getResult());
  }
  for (int joined = 2 * width; parts.size() > 1; joined *= 2) {
    for (size_t i = 0; i < parts.size() / 2; ++i)
      parts[i] = some_lanes(parts[2 * i], parts[2 * i + 1], 0, joined, joined);
    parts.resize(parts.size() / 2);
  }
  if (LaneBuilder::lanes_of(op->getResult(0)) == 0)
    return mlir::vector::ExtractOp::create(b, parts.front(), 0);
  return some_lanes(parts.front(), parts.front(), 0, lanes, lanes);
}

}  // namespace

void call_vector_library(mlir::ModuleOp module, const microkernels::VectorUnit& unit) {
  llvm::SmallVector<mlir::Operation*> ops;
  module.walk([&](mlir::Operation* op) {
    if (needs_call(op)) ops.push_back(op);
  });
  for (mlir::Operation* op : ops) {
    LaneBuilder b(op->getLoc(), op);
    Value result = call_in_vectors(b, op, module, unit);
    if (const Value beyond = is_beyond(b, op)) {
      result = emit_if(b, b.fold_lanes(Op::Or, beyond), {result}, [&]() -> Carried {
                 return {b.apply(Op::Where, {beyond, b.clone(*op)->getResult(0), result})};
               }).front();
    }
    op->getResult(0).replaceAllUsesWith(result);
    op->erase();
  }
  call_library(module, "");
}

}  // namespace tarry::lowering::cpu
