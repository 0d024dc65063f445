#include "lowering/codegen/math_calls.h"
#include "lowering/targets/cuda/custom/emitters.h"
#include "lowering/targets/cuda/emitters.h"
#include "lowering/targets/cuda/passes.h"
#include "lowering/targets/cuda/tiling.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering::cuda {

mlir::LogicalResult emit_kernels(mlir::ModuleOp module) {
  for (auto kernel : llvm::make_early_inc_range(module.getOps<ir::KernelOp>())) {
    if (kernel->hasAttr(ir::kCallee)) {
      if (mlir::failed(emit_custom_kernel(kernel))) return mlir::failure();
      kernel.erase();
      continue;
    }
    const KernelPlan plan(kernel);
    const ir::TilingAttr tiling = plan.tiling;
    if (!tiling) return kernel.emitOpError("has no tiling: tile first");
    if (std::cmp_greater_equal(std::max(tiling.getAxis(), tiling.getAcross()), plan.rank())) {
      return kernel.emitOpError("is tiled along an axis that it lacks");
    }

    LaneBuilder b(kernel.getLoc(), kernel);
    const mlir::Type index = b.getIntegerType(tiling.getIndexBits());
    ThreadBlock block(b, kernel.getSymName(), kernel.getBody()->getNumArguments(), index,
                      tiling.getThreads());
    BodyEmitter body(b, kernel, plan, block.words(), {.index = index, .aligned = true});
    block.for_each_piece([&](mlir::Value piece) {
      const KernelBuilder builder{
          .b = b, .plan = plan, .block = block, .body = body, .piece = piece};
      if (tiling.transposes()) {
        emit_tiles(builder, *kernel.getBody());
      } else {
        emit_groups(builder);
      }
    });
    kernel.erase();
  }
  return mlir::success();
}

mlir::LogicalResult call_libdevice(mlir::ModuleOp module) {
  call_library(module, "__nv_");
  return mlir::success();
}

}  // namespace tarry::lowering::cuda
