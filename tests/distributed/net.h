#pragma once

#include "tarry/tarry.h"

namespace tarry::test {

struct Net : nn::Module {
  static constexpr int64_t kWidth = 16;

  Tensor loss(const Tensor& x, const Tensor& labels, double dropout_rate = 0) const {
    const Tensor hidden = norm(middle(first(x).tanh()).tanh());
    return cross_entropy(last(dropout(hidden, dropout_rate)), labels);
  }

  nn::Linear first = register_module("first", nn::Linear(kWidth, kWidth));
  nn::Linear middle = register_module("middle", nn::Linear(kWidth, kWidth));
  nn::LayerNorm norm = register_module("norm", nn::LayerNorm({kWidth}));
  nn::Linear last = register_module("last", nn::Linear(kWidth, 4));
};

}  // namespace tarry::test
