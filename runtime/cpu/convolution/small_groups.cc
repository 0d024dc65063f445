// For the small groups that no depthwise plan takes. In a matmul, a group of four filters would
// fill a quarter of a vector. So neighbouring groups run as one, whose weight has theirs along its
// diagonal:
//
//   w0  .  .  .
//    . w1  .  .      The zeros take no time that the idle lanes would not have, and the windows are
//    .  . w2  .      gathered in runs that are four times as long.
//    .  .  . w3

#include <cstring>

#include "runtime/cpu/convolution/plans.h"
#include "runtime/cpu/workspace.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Convolution;

class MergedGroups final : public Plan {
 public:
  MergedGroups(MicrokernelLibrary& library, const ConvolutionShape& shape, Sweep sweep, int threads)
      : shape_(shape),
        merged_(groups_to_merge(shape)),
        run_bytes_(shape.channels * graph::info(shape.stored[Convolution::kWeight]).bytes),
        runs_(shape.form.groups * shape.filters * shape.taps),
        weight_bytes_(rounded_up(runs_ * merged_ * run_bytes_, kLineBytes)) {
    ConvolutionShape wide = shape;
    wide.form.groups /= merged_;
    wide.form.sizes[Convolution::kWeight][1] *= merged_;
    wide.channels *= merged_;
    wide.filters *= merged_;
    sweep.windows.channels *= merged_;
    sweep.taps.offset *= merged_;
    for (int64_t& stride : sweep.taps.strides) stride *= merged_;
    plan_ = plan_directly(library, wide, sweep, threads);
  }

  int64_t workspace_bytes() const override { return weight_bytes_ + plan_->workspace_bytes(); }

  void run(const Tensors& tensors, std::byte* workspace, ThreadPool& pool) const override {
    Tensors wide = tensors;
    if (shape_.form.computed == Convolution::kWeight) {
      wide.result = workspace;
      plan_->run(wide, workspace + weight_bytes_, pool);
      for (int64_t run = 0; run < runs_; ++run)
        std::memcpy(tensors.result + run * run_bytes_, workspace + on_diagonal(run), run_bytes_);
      return;
    }
    std::memset(workspace, 0, weight_bytes_);
    for (int64_t run = 0; run < runs_; ++run)
      std::memcpy(workspace + on_diagonal(run), tensors.second + run * run_bytes_, run_bytes_);
    wide.second = workspace;
    plan_->run(wide, workspace + weight_bytes_, pool);
  }

 private:
  /// Where the channels of one filter and tap lie in the merged weight.
  int64_t on_diagonal(int64_t run) const {
    return (run * merged_ + run / shape_.taps / shape_.filters % merged_) * run_bytes_;
  }

  ConvolutionShape shape_;
  int64_t merged_;
  int64_t run_bytes_;
  int64_t runs_;
  int64_t weight_bytes_;
  std::unique_ptr<Plan> plan_;
};

}  // namespace

int64_t groups_to_merge(const ConvolutionShape& shape) {
  constexpr int64_t kMostWidth = 16;
  int64_t count = std::max<int64_t>(kMostWidth / std::max(shape.channels, shape.filters), 1);
  while (shape.form.groups % count != 0) --count;
  return count;
}

std::unique_ptr<Plan> plan_in_merged_groups(MicrokernelLibrary& library,
                                            const ConvolutionShape& shape, const Sweep& sweep,
                                            int threads) {
  return std::make_unique<MergedGroups>(library, shape, sweep, threads);
}

}  // namespace tarry::runtime::cpu
