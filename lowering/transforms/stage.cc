#include "lowering/transforms/stage.h"

#include <utility>

namespace tarry::lowering {
namespace {

using Run = std::function<mlir::LogicalResult(mlir::ModuleOp)>;

class CallbackPass : public mlir::PassWrapper<CallbackPass, mlir::OperationPass<mlir::ModuleOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CallbackPass)

  CallbackPass(std::string_view name, std::string_view summary, Run run, MayChange may_change)
      : name_(name), summary_(summary), run_(std::move(run)), may_change_(may_change) {}

  llvm::StringRef getName() const override { return name_; }
  llvm::StringRef getArgument() const override { return name_; }
  llvm::StringRef getDescription() const override { return summary_; }

  void runOnOperation() override {
    if (may_change_ != nullptr && !may_change_(getOperation())) markAllAnalysesPreserved();
    if (mlir::failed(run_(getOperation()))) signalPassFailure();
  }

 private:
  std::string_view name_;
  std::string_view summary_;
  Run run_;
  MayChange may_change_;
};

}  // namespace

std::unique_ptr<mlir::Pass> make_pass(std::string_view name, std::string_view summary, Run run,
                                      MayChange may_change) {
  return std::make_unique<CallbackPass>(name, summary, std::move(run), may_change);
}

std::unique_ptr<mlir::Pass> Stage::make_pass(Job& job) const {
  return lowering::make_pass(
      name, summary,
      [this, &job](mlir::ModuleOp module) {
        job.stage = name;
        return run(module, job);
      },
      may_change);
}

}  // namespace tarry::lowering
