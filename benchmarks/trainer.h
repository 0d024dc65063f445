#pragma once

#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "benchmarks/workloads.h"

namespace tarry::benchmarks {

/// A workload's model and optimizer, with batches of random data. Under mpirun it is one rank of
/// several.
class Trainer {
 public:
  explicit Trainer(const Workload& workload) : model_(workload.model()) {
    if (workload.uses_sgd) {
      optimizer_ = std::make_unique<optim::SGD>(model_->parameters(),
                                                optim::SGDOptions{.lr = 0.01, .momentum = 0.9});
    } else {
      optimizer_ =
          std::make_unique<optim::AdamW>(model_->parameters(), optim::AdamWOptions{.lr = 1e-3});
    }
    for (int i = 0; i < workload.micro_batches; ++i) batches_.push_back(workload.batch());
  }

  /// From a file of baseline.py, where a parameter goes by its shape and its place among those of
  /// that shape.
  void start_from(const TensorMap& start) {
    const auto entry = [&](const std::string& name) {
      if (!start.contains(name))
        throw std::runtime_error(
            fmt::format("the start is not this workload's: it has no '{}'", name));
      return start.at(name);
    };
    const NoGradGuard no_grad;
    std::map<std::string, int> seen;
    for (const Tensor& parameter : model_->parameters()) {
      const std::string shape = fmt::to_string(fmt::join(parameter.sizes(), "x"));
      parameter.copy_(entry(fmt::format("{}#{}", shape, seen[shape]++)));
    }
    for (size_t i = 0; i < batches_.size(); ++i) {
      batches_[i] = {.input = entry(fmt::format("input{}", i)),
                     .target = entry(fmt::format("target{}", i))};
    }
  }

  /// A cut after each micro-batch; the last one's graph also holds the update. Returns its loss.
  Tensor step(const std::function<void()>& cut = [] { mark_step(); }) {
    Tensor loss;
    for (const auto& [x, target] : batches_) {
      cut();
      loss = cross_entropy(model_->forward(x).flatten(0, -2), target.flatten()) / batches_.size();
      loss.backward();
    }
    parallel_.average_gradients();
    optimizer_->step();
    optimizer_->zero_grad();
    cut();
    return loss.detach();
  }

  const distributed::ProcessGroup& group() const { return group_; }

  int64_t parameter_bytes() const {
    int64_t count = 0;
    for (const Tensor& parameter : optimizer_->parameters()) count += parameter.numel();
    return count * int64_t{sizeof(float)};
  }

 private:
  std::unique_ptr<Model> model_;
  distributed::ProcessGroup group_;
  distributed::DataParallel parallel_{*model_, group_};
  std::unique_ptr<optim::Optimizer> optimizer_;
  std::vector<Batch> batches_;
};

}  // namespace tarry::benchmarks
