#include "lowering/targets/cuda/custom/emitters.h"

#include "lowering/targets/cuda/custom/builder.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering::cuda {
namespace {

struct Emitter {
  std::string_view name;
  void (*emit)(CustomKernelBuilder& kernel, Expr piece);
};

constexpr std::array kEmitters = {
    Emitter{SortTiles<Expr>::kName, emit_sort_tiles},
    Emitter{MergeRuns<Expr>::kName, emit_merge_runs},
    Emitter{ScanChunks<Expr>::kName, emit_scan_chunks},
    Emitter{SumSegments<Expr>::kName, emit_sum_segments},
    Emitter{ScatterSegments<Expr>::kName, emit_scatter_segments},
};

const Emitter* emitter_named(std::string_view name) {
  const auto* found = std::ranges::find(kEmitters, name, &Emitter::name);
  return found == kEmitters.end() ? nullptr : found;
}

}  // namespace

bool is_custom_kernel(std::string_view name) { return emitter_named(name) != nullptr; }

mlir::LogicalResult emit_custom_kernel(ir::KernelOp kernel) {
  const Emitter* emitter =
      emitter_named(kernel->getAttrOfType<mlir::StringAttr>(ir::kCallee).getValue());
  if (emitter == nullptr) return kernel.emitOpError("names no custom kernel");
  LaneBuilder b(kernel.getLoc(), kernel);
  ThreadBlock block(b, kernel.getSymName(), kernel.getBody()->getNumArguments(), b.getI64Type(),
                    kCustomThreads);
  block.for_each_piece([&](mlir::Value piece) {
    CustomKernelBuilder builder(b, block, kernel, {b, piece});
    emitter->emit(builder, {b, piece});
  });
  return mlir::success();
}

}  // namespace tarry::lowering::cuda
