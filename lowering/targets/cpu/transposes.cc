#include "lowering/targets/cpu/transposes.h"

namespace tarry::lowering::cpu {

// Each round exchanges the two off-diagonal quarters of every square of twice its size.
void transpose(LaneBuilder& b, llvm::MutableArrayRef<mlir::Value> rows) {
  const int64_t side = std::ssize(rows);
  for (int64_t size = side / 2; size > 0; size /= 2) {
    llvm::SmallVector<int64_t> left;
    llvm::SmallVector<int64_t> right;
    for (int64_t lane = 0; lane < side; ++lane) {
      left.push_back(((lane & size) != 0 ? side : 0) + (lane & ~size));
      right.push_back(left.back() + size);
    }
    for (int64_t row = 0; row < side; ++row) {
      if ((row & size) != 0) continue;
      const mlir::Value upper = rows[row];
      rows[row] = b.shuffle(upper, rows[row + size], left);
      rows[row + size] = b.shuffle(upper, rows[row + size], right);
    }
  }
}

}  // namespace tarry::lowering::cpu
