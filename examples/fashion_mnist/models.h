#pragma once

#include <cmath>
#include <stdexcept>

#include <tarry/tarry.h>

#include "dataset.h"

namespace fashion_mnist {

namespace nn = tarry::nn;
using tarry::Tensor;

/// From [samples, pixels] to [samples, classes].
struct Model : nn::Module {
  virtual ~Model() = default;
  virtual Tensor operator()(const Tensor& x) const = 0;
};

struct Mlp : Model {
  explicit Mlp(int64_t pixels) : input(register_module("input", nn::Linear(pixels, 256))) {}

  Tensor operator()(const Tensor& x) const override {
    return output(hidden(input(x).relu()).relu());
  }

  nn::Linear input;
  nn::Linear hidden = register_module("hidden", nn::Linear(256, 128));
  nn::Linear output = register_module("output", nn::Linear(128, kClasses));
};

struct Cnn : Model {
  explicit Cnn(int64_t pixels) : side(std::llround(std::sqrt(pixels))) {
    if (side * side != pixels) throw std::runtime_error("the CNN needs square images");
  }

  Tensor operator()(const Tensor& x) const override {
    const Tensor edges = norm1(tarry::max_pool(filter1(x.view({-1, 1, side, side})), 2)).relu();
    const Tensor parts = norm2(tarry::max_pool(filter2(edges), 2)).relu();
    return output(hidden(dropout(parts.flatten(1))).relu());
  }

  int64_t side;
  nn::Conv filter1 = register_module("filter1", nn::Conv(1, 16, {3, 3}, {.padding = 1}, false));
  nn::BatchNorm norm1 = register_module("norm1", nn::BatchNorm(16));
  nn::Conv filter2 = register_module("filter2", nn::Conv(16, 32, {3, 3}, {.padding = 1}, false));
  nn::BatchNorm norm2 = register_module("norm2", nn::BatchNorm(32));
  nn::Dropout dropout = register_module("dropout", nn::Dropout(0.2));
  nn::Linear hidden = register_module("hidden", nn::Linear(32 * (side / 4) * (side / 4), 128));
  nn::Linear output = register_module("output", nn::Linear(128, kClasses));
};

}  // namespace fashion_mnist
