#include "lowering/codegen/math_calls.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include "lowering/codegen/lane_builder.h"

namespace tarry::lowering {
namespace LLVM = mlir::LLVM;
namespace math = mlir::math;
using mlir::Value;

/// The math dialect has C's names, but for two.
llvm::StringRef c_name(mlir::Operation* op) {
  if (mlir::isa<mlir::arith::RemFOp>(op)) return "fmod";
  return mlir::isa<math::PowFOp>(op) ? "pow" : op->getName().stripDialect();
}

bool needs_call(mlir::Operation* op) {
  return mlir::isa<mlir::arith::RemFOp>(op) ||
         (mlir::isa<math::MathDialect>(op->getDialect()) &&
          !mlir::isa<math::AbsFOp, math::AbsIOp, math::CopySignOp, math::FmaOp, math::FloorOp,
                     math::RoundEvenOp, math::SqrtOp>(op));
}

LLVM::LLVMFuncOp declare_function(mlir::ModuleOp module, const std::string& name, mlir::Type type,
                                  unsigned arguments) {
  if (auto known = module.lookupSymbol<LLVM::LLVMFuncOp>(name)) return known;
  auto builder = mlir::OpBuilder::atBlockBegin(module.getBody());
  return LLVM::LLVMFuncOp::create(
      builder, module.getLoc(), name,
      LLVM::LLVMFunctionType::get(type, llvm::SmallVector<mlir::Type>(arguments, type)));
}

namespace {

void replace_by_calls(mlir::Operation* op, LLVM::LLVMFuncOp callee) {
  LaneBuilder b(op->getLoc(), op);
  Value result = op->getResult(0);
  const int lanes = LaneBuilder::lanes_of(result);
  llvm::SmallVector<Value> calls;
  for (int lane = 0; lane < std::max(lanes, 1); ++lane) {
    const auto arguments = llvm::map_to_vector(op->getOperands(), [&](Value operand) -> Value {
      return lanes == 0 ? operand : mlir::vector::ExtractOp::create(b, operand, lane);
    });
    calls.push_back(LLVM::CallOp::create(b, callee, arguments).getResult());
  }
  result.replaceAllUsesWith(
      lanes == 0 ? calls[0] : mlir::vector::FromElementsOp::create(b, result.getType(), calls));
  op->erase();
}

}  // namespace

void call_library(mlir::ModuleOp module, llvm::StringRef prefix) {
  module.walk([&](mlir::Operation* op) {
    if (!needs_call(op)) return;
    const mlir::Type element = mlir::getElementTypeOrSelf(op->getResult(0));
    const std::string name = (prefix + c_name(op) + (element.isF32() ? "f" : "")).str();
    replace_by_calls(op, declare_function(module, name, element, op->getNumOperands()));
  });
}

}  // namespace tarry::lowering
