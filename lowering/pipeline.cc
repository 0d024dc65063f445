#include "lowering/pipeline.h"

#include <array>

#include "alias_analysis/passes.h"
#include "lowering/cpu/tiling.h"
#include "lowering/cuda/passes.h"
#include "lowering/passes.h"

namespace tarry::lowering {
namespace {

/// A GPU pays for each launch, so smaller updates wait for one another and then run as one.
constexpr int64_t kLeastBytesToHurryOnGpu = int64_t{16} << 20;

template <auto pass, auto... arguments>
mlir::LogicalResult on_functions(mlir::ModuleOp module, Job&) {
  return mlir::success(llvm::all_of(module.getOps<mlir::func::FuncOp>(), [](auto function) {
    return function.isDeclaration() || mlir::succeeded(pass(function, arguments...));
  }));
}

mlir::LogicalResult fold_bias(mlir::ModuleOp module, Job& job) {
  return job.options.epilogues ? on_functions<cuda::fold_bias>(module, job) : mlir::success();
}

mlir::LogicalResult outline(mlir::ModuleOp module, Job& job) {
  job.kernels = outline_kernels(module, [&](const Signature& kernel) {
    if (job.options.dynamic_extents) return Pattern(kernel.exact.size(), kArgument);
    return job.history != nullptr ? job.history->pattern_for(kernel.family, kernel.exact)
                                  : kernel.exact;
  });
  return mlir::success();
}

template <Expansion expansion>
constexpr Stage kExpand = {"tarry-expand", "Rewrite what the target has no library for",
                           on_functions<expand, expansion>};
template <LongestRun longest_run>
constexpr Stage kSimplify = {"tarry-simplify", "Fold, compose views, and add products in place",
                             on_functions<simplify, longest_run>};
constexpr Stage kMaterialize = {"tarry-materialize", "Give buffers to the values that need them",
                                on_functions<materialize>};
constexpr Stage kFuse = {"tarry-fuse", "Gather tensor ops into fusions", on_functions<fuse>};
constexpr Stage kFoldBias = {"tarry-fold-bias", "Let products add their bias", fold_bias};
template <int64_t least_bytes_to_hurry>
constexpr Stage kSchedule = {"tarry-schedule", "Order the steps for low memory",
                             on_functions<schedule, least_bytes_to_hurry>};
constexpr Stage kInsertCopies = {"tarry-insert-copies", "Add the copies that cannot be avoided",
                                 on_functions<alias::insert_copies>};
constexpr Stage kAssignBuffers = {"tarry-assign-buffers",
                                  "Pair donors with outputs, and pack the arena",
                                  on_functions<alias::assign_buffers>};
constexpr Stage kCheckPlan = {"tarry-check-plan", "Replay the buffer plan",
                              on_functions<alias::check_plan>};
constexpr Stage kTile = {"tarry-tile", "Map each fusion to a GPU's threads",
                         on_functions<cuda::tile>};
constexpr Stage kOutline = {"tarry-outline-kernels",
                            "Turn fusions into launches of distinct kernels", outline};
constexpr Stage kBatch = {"tarry-batch-launches", "Join independent launches of one kernel",
                          on_functions<cuda::batch_launches>};

constexpr std::array kCpuStages = {
    kExpand<Expansion{.block_queries = 128, .library_convolves = true}>,
    kSimplify<cpu::longest_run>,
    kMaterialize,
    kFuse,
    kSchedule<1>,
    kInsertCopies,
    kAssignBuffers,
    kCheckPlan,
    kOutline,
};

constexpr std::array kCudaStages = {
    kExpand<Expansion{.block_queries = 256, .library_convolves = false}>,
    kSimplify<cuda::longest_run>,
    kMaterialize,
    kFuse,
    kFoldBias,
    kSchedule<kLeastBytesToHurryOnGpu>,
    kInsertCopies,
    kAssignBuffers,
    kCheckPlan,
    kTile,
    kOutline,
    kBatch,
};

}  // namespace

std::span<const Stage> graph_stages(runtime::Platform platform) {
  if (platform == runtime::Platform::Cuda) return kCudaStages;
  return kCpuStages;
}

}  // namespace tarry::lowering
