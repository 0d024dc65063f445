#pragma once

#include <functional>
#include <optional>

#include <ATen/core/dispatch/Dispatcher.h>

// The strides that PyTorch's CPU kernels give their results, which a program's later `view` may
// count on. They cost a graph nothing: it folds the write of a result against each read of it.

namespace tarry::python {

/// Those of a dense tensor. None stands for row-major, so that the usual case builds nothing.
using Strides = std::optional<c10::DimVector>;

/// One of the results of a call.
struct ResultOfCall {
  /// Without the `out` tensors.
  c10::ArrayRef<c10::IValue> arguments;
  /// For a `_foreach_` operator, the position in its lists.
  std::optional<size_t> element;
  size_t position = 0;
  c10::IntArrayRef sizes;
};

class StrideRule {
 public:
  using Function = std::function<Strides(const ResultOfCall&)>;

  explicit StrideRule(const c10::OperatorHandle& op);

  Strides operator()(const ResultOfCall& result) const;

 private:
  /// Null if every result is row-major.
  const Function* function_;
};

}  // namespace tarry::python
