#pragma once

#include <optional>

#include <ATen/core/ivalue.h>

#include "python/lowerings/lowering.h"

namespace tarry::python {

/// A Python number that PyTorch has wrapped in a tensor.
c10::Scalar unwrapped(const at::Tensor& number);

/// The arguments of a boxed call. Reading one that Tarry has no type for declines the call.
class BoxedArguments final : public Arguments {
 public:
  /// A `_foreach_` operator is lowered one element at a time. Each list then reads as its entry at
  /// `element`.
  explicit BoxedArguments(c10::ArrayRef<c10::IValue> values, std::optional<size_t> element = {})
      : values_(values), element_(element) {}

  /// Tensors of integers and bools are read as that dtype.
  void read_whole_numbers_as(Dtype dtype) { real_dtype_ = dtype; }

 private:
  const c10::IValue& at(size_t position) const;

  bool is_given(size_t position) const override;
  void read(size_t position, Tensor& value) const override;
  void read(size_t position, Tensors& value) const override;
  void read(size_t position, Value& value) const override;
  void read(size_t position, Scalar& value) const override;
  void read(size_t position, int64_t& value) const override;
  void read(size_t position, double& value) const override;
  void read(size_t position, bool& value) const override;
  void read(size_t position, Dims& value) const override;
  void read(size_t position, std::vector<int64_t>& value) const override;
  void read(size_t position, std::string_view& value) const override;
  void read(size_t position, Dtype& value) const override;

  c10::ArrayRef<c10::IValue> values_;
  std::optional<size_t> element_;
  std::optional<Dtype> real_dtype_;
};

}  // namespace tarry::python
