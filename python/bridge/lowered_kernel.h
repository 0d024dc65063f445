#pragma once

#include <algorithm>
#include <string_view>

#include <ATen/core/dispatch/Dispatcher.h>

#include "python/bridge/stride_rules.h"
#include "python/lowerings/lowering.h"

namespace tarry::python {

inline constexpr std::string_view kForeach = "aten::_foreach_";

inline size_t out_count(const c10::FunctionSchema& schema) {
  return std::ranges::count_if(schema.arguments(), &c10::Argument::is_out);
}
inline bool is_in_place(const c10::FunctionSchema& schema) {
  const c10::Argument& first = schema.arguments().front();
  return !first.is_out() && first.alias_info() != nullptr && first.alias_info()->isWrite();
}

/// The kernel of one form of an operator: functional, in-place, `out=` or `_foreach_`. It calls a
/// lowering, and returns or writes the results as that form does.
class LoweredKernel final : public c10::OperatorKernel {
 public:
  using Values = c10::ArrayRef<c10::IValue>;
  using Returned = c10::SmallVector<c10::IValue, 4>;

  /// `is_made_for_out` says that the lowering was written for the `out=` form itself, and so takes
  /// the `out` tensors among its arguments.
  LoweredKernel(const Lowering& lowering, const c10::OperatorHandle& op, bool is_made_for_out,
                bool is_elementwise);

  const c10::FunctionSchema& schema() const { return op_.schema(); }

  /// The results, but for that of an in-place form, which is its first argument.
  Returned call(Values values) const;
  void operator()(const c10::OperatorHandle&, c10::DispatchKeySet, torch::jit::Stack* stack) const;

 private:
  void lower(Values values, Returned& returned) const;
  void compute(Values values, std::optional<size_t> element, Results& results) const;
  at::Tensor new_result(ResultOfCall result, Tensor value) const;

  // These check every target before they write to any, because a call that is declined must have
  // changed nothing.
  void write_outs(Values values, const Results& results, Returned& returned) const;
  void lower_each(Values values, Returned& returned) const;

  c10::OperatorHandle op_;
  std::function<void(const Arguments&, Results&)> call_;
  size_t arguments_;
  size_t outs_;
  /// How many of the arguments the lowering sees.
  size_t shown_;
  bool in_place_;
  bool foreach_;
  bool pointwise_;
  bool converts_out_;
  bool draws_;
  bool may_read_;
  bool returns_;
  StrideRule stride_rule_;
  bool is_elementwise_;
};

}  // namespace tarry::python
