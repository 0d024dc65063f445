#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>

#include "lowering/backend.h"
#include "lowering/options.h"
#include "lowering/transforms/outline.h"

namespace tarry::lowering {

/// What the stages are given beside the module, and what they leave.
struct Job {
  const Backend& backend;
  Options options;
  /// Which of its numbers a kernel takes as arguments. By default it takes none.
  std::function<Pattern(const Signature&)> pattern_for = [](const Signature& kernel) {
    return kernel.exact;
  };

  std::vector<KernelKey> kernels;
  /// The last to have started.
  std::string_view stage;
};

/// Says before a pass runs whether it could change the module. If not, nothing is verified after
/// it.
using MayChange = bool (*)(mlir::ModuleOp module);

/// A pass, as a row of a back end's list.
struct Stage {
  /// Its flag in tarry-opt.
  std::string_view name;
  std::string_view summary;
  mlir::LogicalResult (*run)(mlir::ModuleOp module, Job& job);
  /// Null if it always may.
  MayChange may_change = nullptr;

  /// The job must outlive the pass.
  std::unique_ptr<mlir::Pass> make_pass(Job& job) const;
};

/// A pass that is one function, under that flag.
std::unique_ptr<mlir::Pass> make_pass(std::string_view name, std::string_view summary,
                                      std::function<mlir::LogicalResult(mlir::ModuleOp)> run,
                                      MayChange may_change = nullptr);

}  // namespace tarry::lowering
