#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "lazy/recording/fragment.h"

namespace tarry::lazy {

/// The forward and backward passes of one call, which later calls with like arguments replay.
class Trace : public std::enable_shared_from_this<Trace> {
 public:
  using Tensors = std::vector<Tensor>;

  /// `function` is given a placeholder for each argument, and may use no other tensor.
  Trace(const std::function<Tensors(const Tensors&)>& function, const Tensors& arguments);

  Tensors replay(const Tensors& arguments) const;

 private:
  void capture(const std::function<Tensors(const Tensors&)>& function, const Tensors& arguments);
  /// `kept` has the values that the forward pass saved, and then its arguments.
  Tensors gradients(Tensors kept, const Tensors& given, RandomState forward_draws) const;

  /// Its results are the outputs, the new values of what it writes to, and what it saves.
  Fragment forward_;
  /// Its parameters are what was saved, the arguments, and the gradients of the tracked outputs.
  Fragment backward_;
  std::vector<graph::Type> outputs_;
  /// These three are places among the outputs, or among the arguments.
  std::vector<size_t> tracked_outputs_;
  std::vector<size_t> written_;
  std::vector<size_t> with_gradients_;
  size_t argument_count_;
  Session& session_;
  uint64_t draws_ = 0;
};

}  // namespace tarry::lazy
