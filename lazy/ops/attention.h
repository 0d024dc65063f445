#pragma once

#include <optional>
#include <vector>

#include "tarry/tensor.h"

namespace tarry::lazy {

/// One use of the attention primitive, by the C++ op or by PyTorch's. It knows nothing of autograd.
struct AttentionCall {
  /// The query, the key, the value and the mask. The first three are [samples, heads, length,
  /// depth], of one dtype. The mask broadcasts against the scores, and may be undefined.
  using Inputs = std::vector<Tensor>;
  static constexpr size_t kMask = 3;

  /// Where dropout draws from, as two int64 tensors without axes. Backward needs the same values.
  struct Draws {
    Tensor seed;
    Tensor counter;
  };

  /// Undefined if an input is empty.
  Tensor forward(const Inputs& inputs, const Draws& draws) const;
  /// One gradient for each input. A float mask's has the shape of the scores, and that of any other
  /// mask is undefined.
  Inputs backward(const Inputs& inputs, const Draws& draws, const Tensor& gradient) const;

  /// What the scores are multiplied by. The default is one over the root of the depth.
  double scale_for(const Tensor& query) const;

  bool causal = false;
  std::optional<double> scale;
  double dropout_rate = 0;
};

}  // namespace tarry::lazy
