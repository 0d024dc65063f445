#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "graph/layout.h"

namespace tarry::lowering {

/// A tensor costs little to copy if it is this many times smaller than the work around it.
inline constexpr int64_t kLeastShrinking = 8;

/// The same read, with one position along each axis that repeats.
graph::Layout without_repeats(graph::Layout layout);

/// A piece is a small view of a large temporary, all of which lives until the piece is read. This
/// is whether an op reads a piece of a temporary that outweighs the op's own result.
bool reads_piece(mlir::Operation* op);

/// Copies the pieces that outlast the rest of their tensor by a library call. A graph has views
/// where its program had copies, so `h[0].clone()` would otherwise keep all of `h`.
void copy_lasting_pieces(mlir::func::FuncOp function);

}  // namespace tarry::lowering
