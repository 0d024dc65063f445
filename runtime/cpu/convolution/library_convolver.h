#pragma once

#include <array>
#include <unordered_map>

#include <oneapi/dnnl/dnnl.hpp>

#include "graph/convolution.h"
#include "runtime/cpu/convolution/convolver.h"

namespace tarry::runtime::cpu {

/// Any convolution, on oneDNN.
class LibraryConvolver final : public Convolver {
 public:
  /// Whether its tensors are small enough.
  static bool can_plan(const graph::Convolution& form);

  LibraryConvolver(int threads, const graph::Convolution& form);

  int64_t workspace_bytes() const override { return workspace_bytes_; }
  bool wakes_openmp() const override { return threads_ > 1; }

 private:
  /// The library chooses its own layouts. Where one is not ours, or the image needs margins, a copy
  /// lies in the workspace.
  struct Tensor {
    dnnl::memory ours;
    dnnl::memory theirs;
    /// Theirs, without its margins.
    dnnl::memory interior;
    dnnl::reorder reorder;
    int64_t offset = 0;
    /// How much is cleared before the copy.
    int64_t zero_bytes = 0;
  };

  bool convolve(const float* first, const float* second, float* result, std::byte* workspace,
                ThreadPool& pool) const override;
  void prepare();
  int64_t reserve(const dnnl::memory::desc& description);

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  dnnl::primitive primitive_;
  std::array<Tensor, 3> tensors_;
  Tensor scratchpad_;
  std::unordered_map<int, dnnl::memory> arguments_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace tarry::runtime::cpu
