#pragma once

#include <mlir/IR/PatternMatch.h>

#include "lowering/transforms/passes.h"

namespace tarry::lowering {

/// Adds the patterns that add a matmul, a scatter or a slice into the buffer of a running sum.
void add_in_place(mlir::RewritePatternSet& patterns, mlir::func::FuncOp function,
                  SortsScatter sorts_scatter);

}  // namespace tarry::lowering
