#pragma once

#include <cstdint>
#include <optional>

#include <llvm/ADT/SmallVector.h>

#include "mlir_dialect/ops.h"

namespace tarry::lowering {

/// The loop nest of a group of ops.
///
/// Ops agree on a flat, row-major count of iterations, not on a shape. Each strided access cuts
/// that count into axes. They can share a nest if all of their cuts together still divide one
/// another, for then every access is affine in the finest axes:
///
///   a bias over [6, 4]      cuts at 4         |  extents [2, 3, 4]
///   a scale over [2, 12]    cuts at 12        |
///
/// In a nest with a reduction, an op runs either at every iteration or once per reduced result.
/// Its element count says which.
class Domain {
 public:
  explicit Domain(ir::FusibleOpInterface op);

  /// The nest that serves both, if there is one.
  std::optional<Domain> merged(const Domain& other) const;

  /// Whether `layout` reads, at every iteration, the reduced result that the iteration feeds.
  bool is_broadcast(const graph::Layout& layout) const;

  ir::Space space() const { return space_; }
  Dims extents() const;
  /// The axes `[first, last)` that are reduced, or nothing.
  llvm::SmallVector<int64_t, 2> sequential() const;
  /// The strides along extents() of one of the group's accesses.
  Dims strides_of(const graph::Layout& layout) const;

 private:
  bool reduces() const { return space_.sequential > 1; }
  void add_cut(int64_t cut);
  void add_cuts(const graph::Layout& layout);

  ir::Space space_;
  /// A scatter writes at every iteration of its nest, so it cannot run once per result.
  bool looks_up_writes_;
  /// Ascending. Each is the number of iterations in one step of some axis.
  llvm::SmallVector<int64_t, 4> cuts_;
};

}  // namespace tarry::lowering
