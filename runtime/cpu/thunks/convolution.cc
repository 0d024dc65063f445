// Convolutions of dense float32 tensors, in tiles of our own or on oneDNN.

#include <algorithm>

#include "runtime/cpu/convolution/library_convolver.h"
#include "runtime/cpu/thunk.h"

namespace tarry::runtime::cpu {
namespace {

/// No convolution is planned for fewer than all the threads.
constexpr int64_t kCost = 1 << 20;

graph::Convolution form_of(const graph::Call& call) {
  return call.get<graph::Convolution>().with_sizes(
      call.operands[0].layout.sizes, call.operands[1].layout.sizes, call.results[0].layout.sizes);
}

class Convolution final : public Thunk {
 public:
  Convolution(const graph::Convolution& form, int threads)
      : convolver_(Convolver::plan(threads, form)) {}

  int64_t workspace_bytes() const override { return convolver_->workspace_bytes(); }
  int64_t cost() const override { return kCost; }
  bool wakes_openmp() const override { return convolver_->wakes_openmp(); }

  void run(Addresses tensors, std::byte* workspace, ThreadPool& pool) const override {
    const auto floats = [&](size_t i) { return reinterpret_cast<float*>(tensors[i]); };
    convolver_->run(floats(0), floats(1), floats(2), workspace, pool);
  }

 private:
  std::unique_ptr<Convolver> convolver_;
};

bool accepts(const Target&, const graph::Call& call) {
  const auto suits = [](const graph::Call::Buffer& tensor) {
    return tensor.dtype == kFloat32 && tensor.is_dense();
  };
  return call.operands.size() == 2 && std::ranges::all_of(call.operands, suits) &&
         suits(call.results[0]) && LibraryConvolver::can_plan(form_of(call));
}

std::unique_ptr<Thunk> prepare(const graph::Call& call, ThunkContext& context) {
  return std::make_unique<Convolution>(form_of(call), context.threads);
}

}  // namespace

extern const ThunkKind kConvolution = {"convolution", accepts, prepare};

}  // namespace tarry::runtime::cpu
