#pragma once

#include <vector>

#include "tests/inspection.h"

namespace tarry::test {

struct Trainer {
  nn::Linear hidden{8, 16};
  nn::Linear head{16, 4};
  optim::AdamW optimizer{{hidden.weight, hidden.bias, head.weight, head.bias}};

  void step(int64_t batch) {
    cross_entropy(head(hidden(randn({batch, 8})).relu()), randint(0, 4, {batch})).backward();
    optimizer.step();
    optimizer.zero_grad();
    mark_step();
  }

  std::vector<std::vector<float>> weights() const {
    std::vector<std::vector<float>> all;
    for (const Tensor& parameter : optimizer.parameters()) all.push_back(floats(parameter));
    return all;
  }
};

}  // namespace tarry::test
