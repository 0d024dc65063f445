#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "tarry/export.h"
#include "tarry/nn.h"

namespace tarry::nn {

/// A module's forward pass whose ops, and their gradients, are recorded once for each kind of call.
/// Later calls replay them into the step around them, which makes the same graph in less time.
///
/// Calls are of one kind if their inputs have the same shapes, dtypes and need for gradients, under
/// the same modes. `forward` is not called again, so any number that it uses stays as it was. It
/// may use its inputs and the module's parameters and buffers, and update those that need no
/// gradient. It throws if it uses another tensor, or reads a value. Its results are new tensors,
/// and have no second derivative. Use it from one thread at a time.
class TARRY_API Replayed {
 public:
  using Tensors = std::vector<Tensor>;

  Replayed(const Module& module, std::function<Tensors(const Tensors& inputs)> forward);

  Tensors operator()(const Tensors& inputs) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace tarry::nn
