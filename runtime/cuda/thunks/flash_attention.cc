// Attention of 16-bit floats on cuDNN, forward and backward, as graph/flash_attention.h defines it.
//
// With dropout, cuDNN runs it only if it has engines for both directions. Its random bits are not
// the expansion's, and the two directions may lie in different graphs.
//
// cuDNN is told the lengths that do not fill its tiles, since its backward pass otherwise makes
// NaNs of the rest of a last tile.

#include "graph/flash_attention.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>

#include "runtime/cuda/cudnn/descriptions.h"
#include "runtime/cuda/cudnn/library.h"
#include "runtime/cuda/thunk.h"

namespace tarry::runtime::cuda {
namespace {

using graph::FlashAttention;

/// Beyond this for the smallest piece, the expansion is left to keep memory linear in the length.
constexpr int64_t kMaxStoredBytes = int64_t{4} << 30;

class Attention final : public Thunk {
 public:
  Attention(std::shared_ptr<cudnn::Library> library, const graph::Call& call)
      : library_(std::move(library)), call_(call), pieces_(*cudnn::describe_attention(call)) {}

  bool is_planned() const override { return plan_ != nullptr; }
  void plan() override {
    const FlashAttention form = FlashAttention::of(call_);
    if (form.drops()) agree_on_dropout(form);
    plan_ = library_->plan(pieces_.call);
    if (!plan_ && !form.drops()) library_->decline(call_);
    if (!plan_) {
      // The other direction may be in another graph, and have run already.
      throw Refusal(fmt::format("attention: cuDNN has no plan for {}{} with dropout",
                                form.query.dtype, form.query.sizes));
    }
    workspace_bytes_ = plan_->workspace_bytes();
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }

  void launch(Addresses tensors, std::byte* workspace, CUstream stream) override {
    for (int64_t sample = 0; sample < pieces_.along_samples; ++sample) {
      for (int64_t head = 0; head < pieces_.along_heads; ++head) {
        llvm::SmallVector<std::byte*, 16> addresses;
        for (const cudnn::Pieces::Place& place : pieces_.places) {
          addresses.push_back(tensors[place.address] + place.first_byte +
                              sample * place.sample_bytes + head * place.head_bytes);
        }
        library_->launch(*plan_, addresses, workspace, stream);
      }
    }
  }

 private:
  void agree_on_dropout(const FlashAttention& form) {
    for (const bool backward : {false, true}) {
      const graph::Call unmasked = form.unmasked(backward).call();
      if (!library_->supports(cudnn::describe_attention(unmasked)->call))
        library_->decline(unmasked);
    }
  }

  std::shared_ptr<cudnn::Library> library_;
  graph::Call call_;
  cudnn::Pieces pieces_;
  Owned<cudnn::Plan*> plan_;
  int64_t workspace_bytes_ = 0;
};

/// 9 for sm_90.
int generation_of(const Target& target) {
  llvm::StringRef digits = llvm::StringRef(target.processor).rsplit('_').second;
  int capability = 0;
  return digits.consumeInteger(10, capability) ? 0 : capability / 10;
}

bool accepts(const Target& target, const graph::Call& call) {
  constexpr int kHopper = 9;
  constexpr int kBlackwell = 10;
  if (!target.has_feature(cudnn::kFeature)) return false;
  const FlashAttention form = FlashAttention::of(call);
  const int generation = generation_of(target);
  const auto is_head = [&](int64_t size) {
    return size % 8 == 0 && size <= (generation == kHopper ? 256 : 128);
  };
  if (!graph::is_half(form.query.dtype) || !is_head(form.key.sizes[3]) ||
      !is_head(form.value.sizes[3]) || static_cast<float>(form.rate()) >= 1)
    return false;
  // A single query is a step of decoding, whose every length would need a plan of its own.
  if (form.query.sizes[2] == 1 || form.key.sizes[2] == 1) return false;
  // Its kernels take the greatest score before they scale it.
  if (!(static_cast<float>(form.scale()) > 0)) return false;
  if (form.backward && form.stored_bytes({}) > kMaxStoredBytes) return false;
  if (form.backward && generation == kBlackwell && (form.drops() || form.bias_gradient))
    return false;
  return cudnn::describe_attention(call).has_value();
}

std::unique_ptr<Thunk> prepare(const graph::Call& call, ThunkContext& context) {
  return std::make_unique<Attention>(context.shared<cudnn::Library>(), call);
}

int64_t expected_workspace(const graph::Call& call) {
  const FlashAttention form = FlashAttention::of(call);
  return form.backward ? form.stored_bytes(form.piece()) : 0;
}

}  // namespace

extern const ThunkKind kFlashAttention = {FlashAttention::kName, accepts, prepare,
                                          expected_workspace};

}  // namespace tarry::runtime::cuda
