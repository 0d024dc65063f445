#pragma once

#include <vector>

#include <llvm/ADT/STLFunctionalExtras.h>
#include <mlir/IR/BuiltinOps.h>

#include "lowering/transforms/signature.h"

namespace tarry::lowering {

struct KernelKey {
  /// Equal for kernels that give equal code on one target.
  graph::Hash hash;
  graph::Hash family;
  Pattern pattern;
  /// Whether it has arguments that an exact kernel would have as constants.
  bool general = false;
};

/// Replaces each fusion by a launch of a kernel, which takes as arguments the numbers that `choose`
/// leaves open. Equal kernels become one. Returns their keys, in the module's order.
std::vector<KernelKey> outline_kernels(mlir::ModuleOp module,
                                       llvm::function_ref<Pattern(const Signature&)> choose);

}  // namespace tarry::lowering
