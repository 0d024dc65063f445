#pragma once

#include <algorithm>
#include <string_view>

#include <ATen/core/dispatch/Dispatcher.h>

#include "python/lowerings/lowering.h"

namespace tarry::python {

inline constexpr std::string_view kForeach = "aten::_foreach_";

inline size_t out_count(const c10::FunctionSchema& schema) {
  return std::ranges::count_if(schema.arguments(), &c10::Argument::is_out);
}
inline bool is_in_place(const c10::FunctionSchema& schema) {
  return schema.name().ends_with('_') && !schema.name().ends_with("__");
}

/// Calls a lowering, and gives its results as one form of its operator does.
class LoweredKernel final : public c10::OperatorKernel {
 public:
  /// `is_made_for_out` if the lowering is of the `out=` form itself, and so is given those
  /// arguments.
  LoweredKernel(const Lowering& lowering, const c10::OperatorHandle& op, bool is_made_for_out);

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, torch::jit::Stack* stack);

 private:
  using Values = c10::ArrayRef<c10::IValue>;
  using Returned = c10::SmallVector<c10::IValue, 4>;

  /// What the first result's strides follow, since a later `view` may count on it.
  enum class Strides : uint8_t { Contiguous, OfOperand, OfImage };

  void lower(Values values, Returned& returned) const;
  void compute(Values values, std::optional<size_t> element, Results& results) const;
  at::Tensor new_result(Values values, Tensor value) const;

  // These check all before they write any, because the call may yet go to the CPU.
  void write_outs(Values outs, const Results& results, Returned& returned) const;
  void lower_each(Values values, Returned& returned) const;

  std::function<void(const Arguments&, Results&)> call_;
  size_t arguments_;
  size_t outs_;
  /// How many of the arguments the lowering sees.
  size_t shown_;
  bool in_place_;
  bool foreach_;
  bool pointwise_;
  bool draws_;
  bool may_read_;
  bool returns_;
  Strides strides_ = Strides::Contiguous;
};

}  // namespace tarry::python
