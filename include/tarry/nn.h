#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tarry/files.h"
#include "tarry/tensor.h"

namespace tarry::nn {

/// Something with parameters. Like a tensor it is a handle: a copy shares them.
///
///   struct Net : nn::Module {
///     nn::Linear hidden = register_module("hidden", nn::Linear(784, 256));
///     ...
///   };
class TARRY_API Module {
 public:
  Module();

  /// Its own, then its submodules'. One that is registered twice is listed once.
  std::vector<Tensor> parameters() const;
  std::vector<std::pair<std::string, Tensor>> named_parameters() const;
  std::vector<std::pair<std::string, Tensor>> named_buffers() const;

  /// Its parameters and buffers under every name that they have. They share their elements with it.
  TensorMap state_dict() const;
  /// Copies them in, from any device and dtype. If one is missing, left over or of another shape,
  /// it throws and changes none.
  void load_state_dict(const TensorMap& state);

  /// These set its submodules too. A module starts in training.
  void train(bool on = true);
  void eval() { train(false); }
  bool is_training() const;

  /// Moves its parameters, their gradients and its buffers, which every handle to them sees. An
  /// optimizer's state does not move, so do this before the first step.
  void to(Device device);

 protected:
  /// Makes `tensor` require a gradient, and returns it.
  Tensor register_parameter(const std::string& name, Tensor tensor);
  /// For state that no optimizer updates. Change it in place, or the module will not see the
  /// change.
  Tensor register_buffer(const std::string& name, Tensor tensor);

  template <typename Submodule>
  Submodule register_module(const std::string& name, Submodule module) {
    add_child(name, module);
    return module;
  }

 private:
  friend class Replayed;
  struct State;

  /// Its own `is_training()`, and then its submodules'.
  std::vector<bool> training_flags() const;

  void add_child(const std::string& name, const Module& child);

  std::shared_ptr<State> state_;
};

namespace utils {

/// Scales the gradients so that their joint 2-norm is at most `max_norm`, and returns the norm that
/// they had. The host reads nothing.
TARRY_API Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm);

}  // namespace utils
}  // namespace tarry::nn
