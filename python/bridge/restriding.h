#pragma once

#include <span>
#include <vector>

#include "python/bridge/stride_rules.h"
#include "tarry/tensor.h"

// Gives results the strides that their operator's rule asks for.

namespace tarry::python {

/// A new tensor of that value.
at::Tensor to_torch(Tensor value, const Strides& strides);

/// As in PyTorch, an `out` that has the result's sizes keeps its own strides.
void resize_out(const at::Tensor& out, const StrideRule& rule, const ResultOfCall& result);

/// A decomposition's results have whichever strides its last op gave them. This is made before the
/// call, which may resize its `out` tensors, and corrects the results afterwards.
class Restrider {
 public:
  Restrider(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments);

  void correct(std::span<c10::IValue> results) const;

 private:
  const c10::OperatorHandle& op_;
  c10::ArrayRef<c10::IValue> inputs_;
  std::vector<c10::DimVector> sizes_of_outs_;
};

}  // namespace tarry::python
