#pragma once

#include <span>
#include <string_view>
#include <vector>

#include <mlir/IR/BuiltinOps.h>

#include "lowering/options.h"
#include "lowering/outline.h"
#include "runtime/target.h"

namespace tarry::lowering {

/// What the stages are given beside the module, and what they leave.
struct Job {
  Options options;
  /// Without one, every kernel is exact.
  SizeHistory* history = nullptr;
  std::vector<KernelKey> kernels;
};

struct Stage {
  /// Its flag in tarry-opt.
  std::string_view name;
  std::string_view summary;
  mlir::LogicalResult (*run)(mlir::ModuleOp module, Job& job);
};

/// From an imported graph to launches of kernels over assigned buffers, in order.
std::span<const Stage> graph_stages(runtime::Platform platform);

}  // namespace tarry::lowering
