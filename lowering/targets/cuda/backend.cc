// Widening comes after simplification, so that a matmul adds into a float32 gradient in the same
// way on every target.
//
// Under autocast the forward pass casts the weights. If the update wrote those copies, it would
// save 4 bytes of traffic for each weight, which is 0.6% of GPT-2's modelled step. But its peak
// would rise from 16 bytes a weight to 18, and the first step, which has no copies, would be a
// graph of its own.

#include "lowering/targets/cuda/backend.h"

#include <array>

#include "lowering/targets/cuda/attention/call_attention.h"
#include "lowering/targets/cuda/kernel_compiler.h"
#include "lowering/targets/cuda/passes.h"
#include "lowering/transforms/stages.h"

namespace tarry::lowering::cuda {
namespace {

/// A GPU pays for each launch, so smaller updates wait for one another and then run as one.
constexpr int64_t kLeastBytesToHurry = int64_t{16} << 20;

/// The gradients of attention's three projections are added up over six matmuls.
constexpr FusionOptions kFusion = {
    .operations_per_byte = 16, .prefers_rows = true, .calls_waited = 8};

constexpr Rates kRates = {.operations_per_byte = kFusion.operations_per_byte,
                          .flops_per_byte = 20,
                          .half_flops_per_byte = 250,
                          .bytes_per_step = 1 << 23};

mlir::LogicalResult outline(mlir::ModuleOp module, Job& job) {
  if (mlir::failed(kOutline.run(module, job))) return mlir::failure();
  outline_custom_kernels(module, job.kernels);
  return mlir::success();
}

bool is_for_tensor_cores(ir::ConvolutionOp op) {
  return graph::is_half(ir::type_of(op.getOperand(0)).dtype) || op.getConvolution().precision.tf32;
}

constexpr std::array kStages = {
    Stage{"tarry-call-attention", "Give attention to a library, with its statistics for backward",
          on_functions<call_attention>},
    kExpand</*block_queries=*/256>,
    kBlockRows</*least_rows=*/2048>,
    kBlockUpdates,
    kSimplify<longest_run, sorts_scatter>,
    kWiden,
    kChooseLayouts<longest_run, is_for_tensor_cores>,
    kShareReductions,
    kHoistGathers,
    Stage{"tarry-call-custom-kernels", "Plan the launches of sorts, scans and long scatters",
          on_functions<call_custom_kernels>, needs_custom_kernels},
    kMaterialize,
    kFoldRounding,
    kPadRows,
    kFuse<kFusion>,
    kFoldBias,
    Stage{"tarry-join-column-sums", "Sum columns in the kernel that reads their rows",
          on_functions<join_column_sums>},
    kSchedule<kLeastBytesToHurry>,
    kInsertCopies,
    kAssignBuffers,
    kFitMemory<kRates>,
    kCheckPlan,
    Stage{"tarry-tile", "Map each fusion to a GPU's threads", on_functions<tile>},
    Stage{kOutline.name, kOutline.summary, outline},
    Stage{"tarry-batch-launches", "Join independent launches of one kernel",
          on_functions<batch_launches>},
};

class CudaBackend final : public Backend {
 public:
  using Backend::Backend;

  std::span<const Stage> stages() const override { return kStages; }
  std::unique_ptr<KernelCompiler> make_kernel_compiler() const override {
    return cuda::make_kernel_compiler(target());
  }
  std::string_view assembly_name() const override { return "ptx"; }
};

}  // namespace

std::shared_ptr<const Backend> make_backend(Target target, ThunkQuery thunks) {
  return std::make_shared<CudaBackend>(std::move(target), std::move(thunks));
}

}  // namespace tarry::lowering::cuda
