#pragma once

#include <limits>

#include <llvm/ADT/DenseMap.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tarry::alias {

/// Whether the step that makes `result` could write it over `operand`, if nothing later read that.
bool can_write_over(mlir::Value operand, mlir::OpResult result);

/// When each value of a scheduled graph is needed. Time counts steps from zero.
class Liveness {
 public:
  static constexpr int kBeforeStart = -1;
  static constexpr int kForever = std::numeric_limits<int>::max();

  explicit Liveness(mlir::func::FuncOp function);

  int time(mlir::Operation* step) const { return times_.at(step); }
  int birth(mlir::Value value) const;
  /// Its last use. An output never dies, and neither does an input that is not a donor.
  int death(mlir::Value value) const { return deaths_.at(value); }

  /// Whether the step that makes `result` is the last use of `operand` and may write over it.
  bool may_overwrite(mlir::Value operand, mlir::Value result) const;

  /// Whether `later` may live in the buffer of `earlier`, in place or after a gap.
  bool may_follow(mlir::Value earlier, mlir::Value later) const;

 private:
  llvm::DenseMap<mlir::Operation*, int> times_;
  llvm::DenseMap<mlir::Value, int> deaths_;
};

}  // namespace tarry::alias
