#pragma once

#include <mlir/IR/Builders.h>
#include <mlir/IR/IRMapping.h>

#include "lowering/transforms/fusion/domain.h"

namespace tarry::lowering {

/// Writes `ops` as one scalar function over `domain`. `steps` maps the values of earlier groups to
/// the steps that now compute them, and gains this fusion's results.
void build_fusion(mlir::OpBuilder& builder, llvm::ArrayRef<mlir::Operation*> ops,
                  const Domain& domain, mlir::IRMapping& steps);

}  // namespace tarry::lowering
