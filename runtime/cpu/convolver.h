#pragma once

#include <array>
#include <unordered_map>

#include <oneapi/dnnl/dnnl.hpp>

#include "graph/convolution.h"

namespace tarry::runtime::cpu {

/// A float32 convolution of one shape, planned on oneDNN. It runs on one thread at a time.
class Convolver {
 public:
  Convolver(int threads, const graph::Convolution& form);

  int64_t workspace_bytes() const { return workspace_bytes_; }

  /// `tensors` are the two operands and the result.
  void run(const std::array<void*, 3>& tensors, std::byte* workspace) const;

 private:
  /// The library chooses its own layouts. Where one is not ours, a copy lies in the workspace.
  struct Tensor {
    dnnl::memory ours;
    dnnl::memory theirs;
    dnnl::reorder reorder;
    int64_t offset = 0;
  };

  void plan(const graph::Convolution& form);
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
