#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "tarry/tarry.h"

namespace tarry::test {

/// Two layers and their optimizer, the same on every device.
class SmallNet : public nn::Module {
 public:
  static constexpr int64_t kFeatures = 12;
  static constexpr int64_t kClasses = 4;

  Tensor loss(const Tensor& x, const Tensor& labels) const {
    return cross_entropy(second_(first_(x).tanh()), labels);
  }

  /// One step on a batch that is new to the device. Returns the loss, unread.
  Tensor step(int number, int64_t batch = 8) {
    std::vector<float> features(batch * kFeatures);
    std::vector<int64_t> labels(batch);
    for (size_t i = 0; i < features.size(); ++i)
      features[i] = std::sin(static_cast<float>(i + 7 * number));
    for (size_t i = 0; i < labels.size(); ++i)
      labels[i] = static_cast<int64_t>(i + number) % kClasses;
    return step(tensor(features, {batch, kFeatures}), tensor(labels), 0.01 * (1 + number % 5));
  }

  Tensor step(const Tensor& x, const Tensor& labels, double lr) {
    Tensor result = record(x, labels, lr);
    mark_step();
    return result;
  }

  std::vector<double> weights() const {
    std::vector<double> all;
    for (const Tensor& parameter : parameters()) {
      for (const double weight : parameter.to_vector<double>()) all.push_back(weight);
    }
    return all;
  }

 private:
  Tensor record(const Tensor& x, const Tensor& labels, double lr) {
    const Tensor result = loss(x, labels);
    optimizer_.zero_grad();
    result.backward();
    nn::utils::clip_grad_norm_(parameters(), 0.5);
    optimizer_.options().lr = lr;
    optimizer_.step();
    optimizer_.zero_grad();
    return result.detach();
  }

  static nn::Linear first_layer() {
    manual_seed(3);
    return {kFeatures, 16};
  }

  nn::Linear first_ = register_module("first", first_layer());
  nn::Linear second_ = register_module("second", nn::Linear(16, kClasses));
  optim::SGD optimizer_{parameters(), {.lr = 0, .momentum = 0.9}};
};

}  // namespace tarry::test
