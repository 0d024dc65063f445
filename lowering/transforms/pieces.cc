#include "lowering/transforms/pieces.h"

#include <llvm/ADT/MapVector.h>

#include "mlir_dialect/ops.h"

namespace tarry::lowering {
namespace {

/// Freeing less than this is not worth a step.
constexpr int64_t kLeastBytesFreed = 1 << 15;

bool is_piece(mlir::Value value) {
  auto view = value.getDefiningOp<ir::ViewOp>();
  if (!view || view.getBase().getDefiningOp() == nullptr || ir::is_generated(view.getBase()))
    return false;
  const graph::Type whole = ir::type_of(view.getBase());
  return whole.bytes() >= kLeastBytesFreed &&
         without_repeats(view.getLayout().getValue()).numel() <= whole.numel() / kLeastShrinking;
}

/// How many library calls have run when each of these is last needed.
struct Reads {
  int rest = 0;
  llvm::SmallMapVector<ir::ViewOp, int, 2> pieces;
};

llvm::MapVector<mlir::Value, Reads> reads_in(mlir::Block& block) {
  llvm::MapVector<mlir::Value, Reads> all;
  int calls = 0;
  for (mlir::Operation& op : block) {
    if (mlir::isa<ir::ViewOp>(op)) continue;
    const int before = calls;
    calls += mlir::isa<ir::LibraryOpInterface, ir::CustomCallOp>(op) ? 1 : 0;
    for (const mlir::Value operand : op.getOperands()) {
      if (!ir::is_tensor(operand.getType())) continue;
      auto* const found = all.find(ir::access_to(operand).tensor);
      if (found == all.end()) continue;
      if (is_piece(operand)) {
        found->second.pieces[operand.getDefiningOp<ir::ViewOp>()] = before;
      } else {
        found->second.rest = calls;
      }
    }
    for (const mlir::Value result : op.getResults()) {
      if (ir::is_tensor(result.getType()) && ir::type_of(result).bytes() >= kLeastBytesFreed)
        all[result].rest = calls;
    }
  }
  return all;
}

void copy_early(ir::ViewOp piece) {
  const ir::Access read = ir::access_to(piece);
  mlir::Operation* after = read.tensor.getDefiningOp();
  mlir::Operation* offset = read.offset ? read.offset.getDefiningOp() : nullptr;
  if (offset != nullptr && after->isBeforeInBlock(offset)) after = offset;

  mlir::ImplicitLocOpBuilder builder(piece.getLoc(), piece);
  builder.setInsertionPointAfter(after);
  const graph::Layout once = without_repeats(read.layout);
  const mlir::Value view = ir::ViewOp::create(builder, read.tensor, once, read.offset);
  const mlir::Value copy = ir::MapOp::create(builder, view.getType(), graph::Op::Identity, view);
  piece.replaceAllUsesWith(builder.createOrFold<ir::ViewOp>(
      copy, graph::Layout::dense(once.sizes).broadcast(read.layout.sizes)));
}

}  // namespace

graph::Layout without_repeats(graph::Layout layout) {
  for (auto [size, stride] : llvm::zip(layout.sizes, layout.strides)) {
    if (stride == 0) size = 1;
  }
  return layout;
}

bool reads_piece(mlir::Operation* op) {
  return llvm::any_of(op->getOperands(), [&](mlir::Value operand) {
    return is_piece(operand) && ir::type_of(ir::access_to(operand).tensor).bytes() >
                                    ir::type_of(op->getResult(0)).bytes();
  });
}

void copy_lasting_pieces(mlir::func::FuncOp function) {
  for (const auto& [tensor, reads] : reads_in(function.front())) {
    llvm::SmallVector<ir::ViewOp> lasting;
    int64_t count = 0;
    for (auto [piece, calls] : reads.pieces) {
      if (calls <= reads.rest) continue;
      lasting.push_back(piece);
      count += without_repeats(piece.getLayout().getValue()).numel();
    }
    if (count <= ir::type_of(tensor).numel() / kLeastShrinking) llvm::for_each(lasting, copy_early);
  }
}

}  // namespace tarry::lowering
