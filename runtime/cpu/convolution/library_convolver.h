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
  LibraryConvolver(int threads, const graph::Convolution& form);

  int64_t workspace_bytes() const override { return workspace_bytes_; }
  bool wakes_openmp() const override { return threads_ > 1; }
  void run(const float* first, const float* second, float* result, std::byte* workspace,
           ThreadPool& pool) const override;

 private:
  /// The library chooses its own layouts. Where one is not ours, a copy lies in the workspace.
  struct Tensor {
    dnnl::memory ours;
    dnnl::memory theirs;
    dnnl::reorder reorder;
    int64_t offset = 0;
  };

  void prepare(const graph::Convolution& form);
  int64_t reserve(const dnnl::memory::desc& description);

  int threads_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  dnnl::primitive primitive_;
  std::array<Tensor, 3> tensors_;
  Tensor scratchpad_;
  std::unordered_map<int, dnnl::memory> arguments_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace tarry::runtime::cpu
