// A convolution and its two gradients on cuDNN, in float32, bfloat16 and float16. A third
// operand is a bias for each channel, which is added before the result is rounded.

#include "graph/convolution.h"

#include "runtime/cuda/cudnn/descriptions.h"
#include "runtime/cuda/cudnn/library.h"
#include "runtime/cuda/thunk.h"

namespace tarry::runtime::cuda {
namespace {

class Convolution final : public Thunk {
 public:
  Convolution(std::shared_ptr<cudnn::Library> library, graph::Call call)
      : library_(std::move(library)), call_(std::move(call)) {}

  bool is_planned() const override { return plan_ != nullptr; }
  void plan() override {
    plan_ = library_->plan(*cudnn::describe_convolution(call_));
    if (!plan_) library_->decline(call_);
    workspace_bytes_ = plan_->workspace_bytes();
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }
  void launch(Addresses tensors, std::byte* workspace, CUstream stream) override {
    library_->launch(*plan_, tensors, workspace, stream);
  }

 private:
  std::shared_ptr<cudnn::Library> library_;
  graph::Call call_;
  Owned<cudnn::Plan*> plan_;
  int64_t workspace_bytes_ = 0;
};

bool accepts(const Target& target, const graph::Call& call) {
  const Dtype dtype = call.operands[0].dtype;
  if (!target.has_feature(cudnn::kFeature) || graph::widened(dtype) != kFloat32) return false;
  // Only the forward pass of 16-bit floats adds a bias, or gives the sums that one is added to.
  const bool is_plain = call.operands.size() == 2 && call.results[0].dtype == dtype;
  const bool is_forward = call.get<graph::Convolution>().computed == graph::Convolution::kOutput;
  return (is_plain || (is_forward && graph::is_half(dtype))) && cudnn::describe_convolution(call);
}

std::unique_ptr<Thunk> prepare(const graph::Call& call, ThunkContext& context) {
  return std::make_unique<Convolution>(context.shared<cudnn::Library>(), call);
}

/// Its fast engines want the channels last, and it transposes each other tensor into its workspace.
int64_t expected_workspace(const graph::Call& call) {
  const graph::Call described = *cudnn::describe_convolution(call);
  int64_t bytes = 0;
  for (const auto* buffers : {&described.operands, &described.results}) {
    for (const graph::Call::Buffer& buffer : *buffers)
      bytes += buffer.layout.strides[1] == 1 ? 0 : buffer.type().bytes();
  }
  return bytes;
}

}  // namespace

extern const ThunkKind kConvolution = {"convolution", accepts, prepare, expected_workspace};

}  // namespace tarry::runtime::cuda
