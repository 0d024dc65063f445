#pragma once

#include <array>

#include <llvm/ADT/DenseMap.h>

#include "lowering/codegen/control_flow.h"
#include "lowering/codegen/kernel_plan.h"
#include "lowering/codegen/lane_builder.h"
#include "lowering/codegen/memory_access.h"

namespace tarry::lowering {

/// Where in its loop nest a kernel stands. A loop copies the point and binds one more axis.
struct Point {
  /// Null for an axis whose loop has not been entered.
  std::array<mlir::Value, Dims::kMaxRank> indices;
  /// If not zero, the point covers that many consecutive indices of `lane_axis`.
  int lanes = 0;
  size_t lane_axis = 0;
  /// The lanes that are inside the extent, or null for all of them.
  mlir::Value mask;
  /// If not null: where it is false, the whole point is outside, and touches no memory.
  mlir::Value active;
  size_t passes_done = 0;
  /// The values of the body that have been emitted here or further out.
  llvm::DenseMap<mlir::Value, mlir::Value> known;
};

/// What a loop does at each of its points.
using PointBody = llvm::function_ref<Carried(Point&, Carried)>;

/// What a target promises of the points that it chooses.
struct Addressing {
  /// The type of indices, in which every position in memory fits.
  mlir::Type index;
  /// Each vector in memory starts at a multiple of its length, and the arguments at one of two.
  bool aligned = false;
};

/// Emits a kernel's body at points that a target chooses. It makes no loops and knows no target.
class BodyEmitter {
 public:
  /// Reads the kernel's arguments from `words`, a pointer to one Word for each.
  BodyEmitter(LaneBuilder& builder, ir::KernelOp kernel, const KernelPlan& plan, mlir::Value words,
              Addressing addressing);

  /// Outside every loop.
  const Point& origin() const { return origin_; }
  /// A constant or an argument.
  mlir::Value extent(size_t axis) const { return extents_[axis]; }

  /// A scalar if the value is the same in all lanes, else a vector.
  mlir::Value evaluate(mlir::Value value, Point& at);

  /// Emits whatever `users` need that will not change further in.
  void hoist(llvm::ArrayRef<mlir::Operation*> users, Point& at);

  /// Emits the loads that `users` need, ahead of the arithmetic, so that they wait together.
  void preload(llvm::ArrayRef<mlir::Operation*> users, Point& at);

  /// Adds the point's terms to a pass's sums, where `inside` is true or null.
  Carried accumulate(llvm::ArrayRef<ir::AccumulateOp> pass, Carried sums, Point& at,
                     mlir::Value inside);
  /// Takes the whole of an accumulation, from all lanes and threads.
  void finish(ir::AccumulateOp op, mlir::Value total, Point& at);

  /// What a load or a store touches, if that is a plain run of lanes which moves along `axis`.
  std::optional<Elements> run_along(mlir::Operation& op, size_t axis, Point& at);
  /// The same for a gather or a scatter, whose place an index gives.
  std::optional<Elements> indexed_run(mlir::Operation& op, Point& at);
  /// Emits every load that the stores need, and only then the stores.
  void store(llvm::ArrayRef<ir::StoreOp> stores, Point& at);

 private:
  mlir::Value emit(mlir::Operation* op, Point& at);
  /// Visits what `users` depend on that is not known at the point, and goes no further where `take`
  /// says that it has dealt with a value.
  static void walk_needs(llvm::ArrayRef<mlir::Operation*> users, const Point& at,
                         llvm::function_ref<bool(mlir::Value)> take);
  mlir::Value emit_check(ir::CheckOp check, Point& at);
  template <typename AddressOp>
  Elements locate(AddressOp op, mlir::Type type, Point& at);
  template <typename LoadOrStore>
  Elements elements_of(LoadOrStore op, Point& at);
  /// The stores that together with `store` fill a run of a CPU's lanes, as those of a stack along
  /// the last axis do. They are in the order of their elements, and none if there are gaps.
  llvm::SmallVector<ir::StoreOp, 4> interleaved_with(ir::StoreOp store,
                                                     llvm::ArrayRef<ir::StoreOp> stores,
                                                     const Point& at) const;
  /// What those write, as one vector, and where.
  std::pair<mlir::Value, Elements> interleave(llvm::ArrayRef<ir::StoreOp> stores, Point& at);

  LaneBuilder& b_;
  const KernelPlan& plan_;
  Addressing addressing_;
  Point origin_;
  llvm::SmallVector<mlir::Value> extents_;
};

}  // namespace tarry::lowering
