#pragma once

// The stages that any back end may list.

#include <concepts>

#include "alias_analysis/passes.h"
#include "lowering/transforms/passes.h"
#include "lowering/transforms/stage.h"
#include "mlir_dialect/ops.h"

namespace tarry::lowering {

/// Runs `pass` on each function, with the back end if it takes one, and then `arguments`.
template <auto pass, auto... arguments>
mlir::LogicalResult on_functions(mlir::ModuleOp module, Job& job) {
  return mlir::success(
      llvm::all_of(module.getOps<mlir::func::FuncOp>(), [&](mlir::func::FuncOp function) {
        if (function.isDeclaration()) return true;
        if constexpr (std::invocable<decltype(pass), mlir::func::FuncOp, const Backend&,
                                     decltype(arguments)...>) {
          return mlir::succeeded(pass(function, job.backend, arguments...));
        } else {
          return mlir::succeeded(pass(function, arguments...));
        }
      }));
}

inline mlir::LogicalResult outline_for(mlir::ModuleOp module, Job& job) {
  job.kernels = outline_kernels(module, job.pattern_for);
  return mlir::success();
}

inline bool has_16_bit_calls(mlir::ModuleOp module) {
  const auto takes_halves = [](mlir::Operation& op) {
    return mlir::isa<ir::LibraryOpInterface, ir::CustomCallOp>(op) &&
           graph::is_half(ir::type_of(op.getOperand(0)).dtype);
  };
  return llvm::any_of(module.getOps<mlir::func::FuncOp>(), [&](mlir::func::FuncOp function) {
    return llvm::any_of(function.getOps(), takes_halves);
  });
}

template <int64_t block_queries, bool thin_ops = false>
inline constexpr Stage kExpand = {"tarry-expand",
                                  "Rewrite what the target has no good library call for",
                                  on_functions<expand, block_queries, thin_ops>};
template <int64_t least_rows>
inline constexpr Stage kBlockRows = {"tarry-block-rows",
                                     "Take logits and their loss a block of rows at a time",
                                     on_functions<block_rows, least_rows>};
inline constexpr Stage kBlockUpdates = {
    "tarry-block-updates", "Take a large gradient and its update a block of rows at a time",
    on_functions<block_updates>};
template <LongestRun longest_run, SortsScatter sorts_scatter = nullptr>
inline constexpr Stage kSimplify = {"tarry-simplify",
                                    "Fold, compose views, and add matmuls in place",
                                    on_functions<simplify, longest_run, sorts_scatter>};
inline constexpr Stage kWiden = {"tarry-widen", "Run in float32 what no library runs in 16 bits",
                                 on_functions<widen>, has_16_bit_calls};
template <LongestRun longest_run, WantsChannelsLast wanted>
inline constexpr Stage kChooseLayouts = {"tarry-choose-layouts",
                                         "Compute in the order that convolutions and inputs have",
                                         on_functions<choose_layouts, longest_run, wanted>};
inline constexpr Stage kShareMatmuls = {
    "tarry-share-matmuls", "Move a weight and its gradient once for many small matmuls",
    on_functions<share_matmuls>};
inline constexpr Stage kShareReductions = {"tarry-share-reductions", "Take each reduction once",
                                           on_functions<share_reductions>};
inline constexpr Stage kPlaceAttention = {
    "tarry-place-attention", "Write attention's results in the order that they are read in",
    on_functions<place_attention>};
inline constexpr Stage kHoistGathers = {
    "tarry-hoist-gathers", "Pick elements before computing on them", on_functions<hoist_gathers>};
inline constexpr Stage kMaterialize = {
    "tarry-materialize", "Give buffers to the values that need them", on_functions<materialize>};
inline constexpr Stage kFoldRounding = {"tarry-fold-rounding",
                                        "Let 16-bit matmuls add their bias before they round",
                                        on_functions<fold_rounding>, has_16_bit_calls};
inline constexpr Stage kFoldCasts = {"tarry-fold-casts",
                                     "Let 16-bit matmuls read and write float32",
                                     on_functions<fold_casts>, has_16_bit_calls};
inline constexpr Stage kPadRows = {"tarry-pad-rows", "Align the rows of matmuls' temporaries",
                                   on_functions<pad_rows>};
template <FusionOptions options>
inline constexpr Stage kFuse = {"tarry-fuse", "Gather tensor ops into fusions",
                                on_functions<fuse, options>};
inline constexpr Stage kFoldBias = {"tarry-fold-bias", "Let matmuls add their bias",
                                    on_functions<fold_bias>};
template <int64_t least_bytes_to_hurry>
inline constexpr Stage kSchedule = {"tarry-schedule", "Order the steps for low memory",
                                    on_functions<schedule, least_bytes_to_hurry>};
inline constexpr Stage kInsertCopies = {"tarry-insert-copies",
                                        "Add the copies that cannot be avoided",
                                        on_functions<alias::insert_copies>};
inline constexpr Stage kAssignBuffers = {
    "tarry-assign-buffers", "Pair donors with outputs, and pack the arena",
    on_functions<alias::assign_buffers, alias::Packing::Quick>};
template <Rates rates>
inline constexpr Stage kTrimMemory = {"tarry-trim-memory",
                                      "Recompute the cheapest values, to make room for the outputs",
                                      on_functions<trim_memory, rates>};
template <Rates rates>
mlir::LogicalResult fit_memory_for(mlir::ModuleOp module, Job& job) {
  return mlir::success(
      llvm::all_of(module.getOps<mlir::func::FuncOp>(), [&](mlir::func::FuncOp function) {
        return mlir::succeeded(fit_memory(function, job.options.room, rates));
      }));
}

template <Rates rates>
inline constexpr Stage kFitMemory = {
    "tarry-fit-memory", "Recompute what a memory limit has no room for", fit_memory_for<rates>};
inline constexpr Stage kCheckPlan = {"tarry-check-plan", "Replay the buffer plan",
                                     on_functions<alias::check_plan>,
                                     [](mlir::ModuleOp) { return false; }};
inline constexpr Stage kOutline = {"tarry-outline-kernels",
                                   "Turn fusions into launches of distinct kernels", outline_for};

}  // namespace tarry::lowering
