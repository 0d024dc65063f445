#include "lowering/targets/cpu/tiling.h"

#include <algorithm>

#include <llvm/Support/MathExtras.h>

namespace tarry::lowering::cpu {
namespace {

/// Long enough to hide the decoding of a piece's indices, short enough to share work out evenly.
constexpr int64_t kElementwiseBlock = 2048;

/// An accumulator is a chain of dependent additions, so several registers run side by side: as many
/// as the body leaves room for. A column also reads longer runs of each row that way. A polynomial
/// is such a chain too.
int registers_per_value(const KernelPlan& plan) {
  if (plan.passes.empty()) return plan.cost > kCostOfFunction ? 2 : 1;
  return plan.cost <= 24 ? 4 : 2;
}

}  // namespace

Tiling::Tiling(const KernelPlan& plan, unsigned vector_bits) {
  const bool along_rows = plan.sequential[plan.last_axis()];
  const int64_t extent = plan.extents.back();
  lanes = static_cast<int>(vector_bits / 32) * registers_per_value(plan);
  if (mlir::ShapedType::isStatic(extent)) {
    lanes = static_cast<int>(std::min<uint64_t>(lanes, llvm::PowerOf2Ceil(extent)));
  }
  if (lanes <= 1 || (along_rows && plan.scatters)) lanes = 0;
  if (!along_rows) block = plan.passes.empty() ? kElementwiseBlock : std::max(lanes, 1);
}

int64_t Tiling::pieces(const KernelPlan& plan, llvm::ArrayRef<int64_t> extents) const {
  int64_t count = block > 0 ? llvm::divideCeilSigned(extents.back(), block) : 1;
  for (size_t axis = 0; axis < plan.last_axis(); ++axis) {
    if (!plan.sequential[axis]) count *= extents[axis];
  }
  return count;
}

int64_t longest_run(ir::Space space) {
  // A row is spread over the lanes of a vector, and among many rows there is parallelism to spare.
  if (space.inner > 1) return 2048;
  return space.outer >= 16 ? 1 << 18 : 1 << 15;
}

}  // namespace tarry::lowering::cpu
