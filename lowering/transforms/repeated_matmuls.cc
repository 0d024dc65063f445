// A recurrent net, or a loop over small batches, multiplies the same weight many times by a few
// rows. Each of those matmuls would spend most of its time on moving the weight or its gradient.

#include <llvm/ADT/MapVector.h>

#include "graph/matrix_layout.h"
#include "lowering/transforms/legalize/tensor_builder.h"
#include "lowering/transforms/passes.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

using mlir::Value;

Dims sizes_of(Value value) { return ir::type_of(value).sizes; }

/// A weight that is transposed for many matmuls is transposed once.
void share_transposes(mlir::func::FuncOp function) {
  constexpr size_t kLeastUses = 8;
  constexpr int64_t kMostBytes = 4 << 20;
  // Fewer rows read the weight as it lies, and more pay for packing it.
  constexpr graph::Span kRows{17, 65};
  llvm::MapVector<std::pair<Value, ir::LayoutAttr>, llvm::SmallVector<ir::MatmulOp>> uses;
  for (auto matmul : function.getOps<ir::MatmulOp>()) {
    const ir::Access weight = ir::access_to(matmul.getRhs());
    const std::optional<graph::MatrixLayout> matrix = graph::as_matrix(weight.layout);
    const int64_t rows = sizes_of(matmul.getLhs())[0];
    if (weight.layout.rank() == 2 && matrix && matrix->transposed && !weight.offset &&
        rows >= kRows.begin && rows < kRows.end &&
        ir::type_of(matmul.getRhs()).bytes() <= kMostBytes)
      uses[{weight.tensor, ir::LayoutAttr::get(function.getContext(), weight.layout)}].push_back(
          matmul);
  }
  for (auto& [weight, matmuls] : uses) {
    if (matmuls.size() < kLeastUses) continue;
    mlir::OpBuilder builder(matmuls.front());
    const Value transposed = matmuls.front().getRhs();
    const Value copy = ir::MapOp::create(builder, transposed.getLoc(), transposed.getType(),
                                         graph::Op::Identity, transposed);
    for (ir::MatmulOp matmul : matmuls) matmul.getRhsMutable().set(copy);
  }
}

/// The matmul that adds into this one's result, if nothing else reads that.
ir::MatmulOp next_term(ir::MatmulOp matmul) {
  Value total = matmul;
  while (total.hasOneUse()) {
    auto view = mlir::dyn_cast<ir::ViewOp>(*total.user_begin());
    if (!view || !ir::access_to(view).is_whole()) break;
    total = view;
  }
  auto next = total.hasOneUse() ? mlir::dyn_cast<ir::MatmulOp>(*total.user_begin()) : nullptr;
  const bool adds =
      next && next.getBase() == total && next.getType() == matmul.getType() &&
      next.getLhs().getType().getElementType() == matmul.getLhs().getType().getElementType();
  return adds ? next : nullptr;
}

/// a b + c d -> [a c] [b; d]. Each operand is copied where its own matmul was, and so dies as
/// early.
void merge(llvm::ArrayRef<ir::MatmulOp> terms, int64_t depth) {
  ir::MatmulOp last = terms.back();
  const Dims sizes = sizes_of(last);
  std::array<Value, 2> stacks;
  int64_t row = 0;
  for (ir::MatmulOp term : terms) {
    TensorBuilder b(term);
    const int64_t rows = sizes_of(term.getRhs())[0];
    for (const size_t side : {0, 1}) {
      if (!stacks[side]) {
        mlir::OpBuilder builder(term);
        stacks[side] = ir::EmptyOp::create(builder, term.getLoc(),
                                           term.getRhs().getType().clone({depth, sizes[side]}));
      }
      stacks[side] = b.update(stacks[side], b.window(b.sizes(stacks[side]), 0, row, rows),
                              side == 0 ? b.transposed(term.getLhs()) : term.getRhs());
    }
    row += rows;
  }
  last.getLhsMutable().set(TensorBuilder(last).transposed(stacks[0]));
  last.getRhsMutable().set(stacks[1]);
  if (const Value base = ir::MatmulOp(terms.front()).getBase()) {
    last.getBaseMutable().assign(base);
  } else {
    last.getBaseMutable().clear();
  }
}

/// Shallow matmuls that add into one total become deeper ones, whose operands are no larger than
/// it.
void merge_terms(mlir::func::FuncOp function) {
  constexpr int64_t kMostDepth = 256;
  constexpr int64_t kLeastElements = 1 << 15;
  llvm::DenseSet<ir::MatmulOp> taken;
  for (ir::MatmulOp first : llvm::to_vector(function.getOps<ir::MatmulOp>())) {
    const Dims sizes = sizes_of(first);
    if (sizes.size() != 2 || graph::numel(sizes) < kLeastElements || taken.contains(first))
      continue;
    const int64_t most = std::min(kMostDepth, graph::numel(sizes) / (sizes[0] + sizes[1]));
    llvm::SmallVector<ir::MatmulOp> terms;
    int64_t depth = 0;
    for (ir::MatmulOp term = first; term && depth + sizes_of(term.getRhs())[0] <= most;
         term = next_term(term)) {
      terms.push_back(term);
      depth += sizes_of(term.getRhs())[0];
    }
    if (terms.size() < 3) continue;
    taken.insert_range(terms);
    merge(terms, depth);
  }
}

}  // namespace

mlir::LogicalResult share_matmuls(mlir::func::FuncOp function) {
  share_transposes(function);
  merge_terms(function);
  ir::erase_dead_ops(function);
  return mlir::success();
}

}  // namespace tarry::lowering
