#pragma once

#include "lowering/codegen/body_emitter.h"

namespace tarry::lowering::cuda {

/// Takes a pass of sums of `exp(x - shift)` in the sweep that finds the shift, as for a softmax.
///
/// A thread keeps the greatest `x` that it has met, and its sum relative to that:
///
///   for each vector:  next = max(greatest, x ...)
///                     sum = sum * exp(greatest - next) + exp(x - next) + ...
///   at the end:       sum * exp(greatest - shift)
class OnlineSums {
 public:
  /// Whether that pass can be taken so, with the one before it.
  static bool can_take(const KernelPlan& plan, size_t pass);

  /// The pass may be empty.
  OnlineSums(LaneBuilder& builder, BodyEmitter& body, llvm::ArrayRef<ir::AccumulateOp> pass)
      : b_(builder), body_(body), pass_(pass) {}

  /// What a loop carries: the greatest and the sum, for each accumulation.
  Carried start() const;
  void add(llvm::MutableArrayRef<mlir::Value> carried, Point& at) const;
  /// This thread's part of each sum, at a point that knows the shifts.
  Carried finish(llvm::ArrayRef<mlir::Value> carried, Point& at) const;

 private:
  LaneBuilder& b_;
  BodyEmitter& body_;
  llvm::ArrayRef<ir::AccumulateOp> pass_;
};

}  // namespace tarry::lowering::cuda
