#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tarry/tensor.h"

namespace tarry::autograd {

using Tensors = std::vector<Tensor>;

struct GradOptions {
  /// One for each output. An output of one element needs none.
  Tensors grad_outputs;
  bool retain_graph = false;
  /// The results can be differentiated in turn, and the graph is retained.
  bool create_graph = false;
};

/// The gradient of the outputs' sum for each input, or an undefined tensor where no path leads. It
/// changes no tensor's grad().
TARRY_API Tensors grad(const Tensors& outputs, const Tensors& inputs,
                       const GradOptions& options = {});

/// What one call of a Function keeps for its backward.
class TARRY_API Context {
 public:
  void save_for_backward(const Tensors& tensors);
  /// Throws if one of them has been changed in place since.
  Tensors saved() const;
  bool needs_input_grad(size_t input) const;

 private:
  friend struct Function;
  struct State;

  explicit Context(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// An op with a gradient of your own. Both halves record their ops without gradients, but for
/// `backward` under `create_graph`. A saved input or output then has its history, and anything else
/// that was saved is a constant.
struct TARRY_API Function {
  /// For errors.
  std::string name;
  std::function<Tensors(Context&, const Tensors& inputs)> forward;
  /// It gives one gradient for each input. An absent one is undefined, both ways.
  std::function<Tensors(const Context&, const Tensors& output_gradients)> backward;

  Tensors operator()(const Tensors& inputs) const;
};

/// `function(inputs)`, but backward computes it again, with the same random numbers, and so nothing
/// within it is kept. Parameters that it uses get their gradients. Any other tensor with a history
/// must be among the inputs, and whatever it refers to must last until backward.
TARRY_API Tensors checkpoint(const std::function<Tensors(const Tensors&)>& function,
                             const Tensors& inputs);

}  // namespace tarry::autograd
