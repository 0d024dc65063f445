#pragma once

#include <mlir/IR/PatternMatch.h>

#include "lowering/transforms/passes.h"

namespace tarry::lowering {

/// Adds the pattern that reduces chunks, and then their results. That gives threads work.
void split_long_reductions(mlir::RewritePatternSet& patterns, LongestRun longest_run);

}  // namespace tarry::lowering
