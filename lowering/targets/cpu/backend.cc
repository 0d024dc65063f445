#include "lowering/targets/cpu/backend.h"

#include <array>

#include "lowering/targets/cpu/kernel_compiler.h"
#include "lowering/targets/cpu/narrow_convolutions.h"
#include "lowering/targets/cpu/order_axes.h"
#include "lowering/targets/cpu/tiling.h"
#include "lowering/transforms/stages.h"

namespace tarry::lowering::cpu {
namespace {

constexpr FusionOptions kFusion = {
    .operations_per_byte = 6, .least_to_recompute = 1 << 15, .calls_waited = 8};

constexpr Rates kRates = {.operations_per_byte = kFusion.operations_per_byte,
                          .flops_per_byte = 10,
                          .half_flops_per_byte = 20,
                          .bytes_per_step = 1 << 16};

bool wants_channels_last(ir::ConvolutionOp op) { return !is_narrow(op.getConvolution()); }

constexpr std::array kStages = {
    kExpand</*block_queries=*/128, /*thin_ops=*/true>,
    kPlaceAttention,
    kBlockRows</*least_rows=*/256>,
    kBlockUpdates,
    kSimplify<longest_run>,
    kWiden,
    kChooseLayouts<longest_run, wants_channels_last>,
    Stage{"tarry-expand-narrow", "Sum the products of convolutions that have few channels",
          on_functions<expand_narrow_convolutions>},
    kShareMatmuls,
    kShareReductions,
    kHoistGathers,
    kMaterialize,
    kFoldRounding,
    kFoldCasts,
    kFuse<kFusion>,
    kFoldBias,
    kSchedule</*least_bytes_to_hurry=*/1>,
    kInsertCopies,
    kAssignBuffers,
    kTrimMemory<kRates>,
    kFitMemory<kRates>,
    kCheckPlan,
    Stage{"tarry-order-axes", "Choose the axis that each fusion's vectors run along",
          on_functions<order_axes>},
    kOutline,
};

class CpuBackend final : public Backend {
 public:
  using Backend::Backend;

  std::span<const Stage> stages() const override { return kStages; }
  std::unique_ptr<KernelCompiler> make_kernel_compiler() const override {
    return cpu::make_kernel_compiler(target());
  }
};

}  // namespace

std::shared_ptr<const Backend> make_backend(Target target, ThunkQuery thunks) {
  return std::make_shared<CpuBackend>(std::move(target), std::move(thunks));
}

}  // namespace tarry::lowering::cpu
