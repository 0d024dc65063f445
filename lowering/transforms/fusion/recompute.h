#pragma once

#include <vector>

#include "lowering/transforms/fusion/grouping.h"

namespace tarry::lowering {

/// Gives each group copies of the elementwise ops whose results cost more to pass through memory
/// than to compute again. The originals leave their groups once nothing uses them, and a group may
/// so become empty. No bit of any result changes.
void recompute(mlir::func::FuncOp function, std::vector<Group>& groups, FusionOptions options);

}  // namespace tarry::lowering
