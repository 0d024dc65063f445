#pragma once

#include <initializer_list>
#include <string_view>

#include "lazy/recording/observing.h"
#include "lazy/recording/tensor_impl.h"

namespace tarry::lazy {

/// `x`, as float32 if it is a 16-bit float.
inline Tensor widened(const Tensor& x) {
  return x.defined() && graph::is_half(x.dtype()) ? x.to(kFloat32) : x;
}

/// An operand of an op that autocast runs in float32.
inline Tensor cast_up(const Tensor& x) { return autocast_dtype() ? widened(x) : x; }

/// An operand of an op that autocast runs in 16 bits.
inline Tensor cast_down(const Tensor& x) {
  const std::optional<Dtype> dtype = autocast_dtype();
  return dtype && x.defined() && graph::is_float(x.dtype()) && x.dtype() != kFloat64 ? x.to(*dtype)
                                                                                     : x;
}

/// A composed op: `compute` of its first input, but in float32 if that is a 16-bit float, so that
/// it rounds once, at its end. It is one op to an observer.
template <typename Compute>
Tensor in_full_precision(std::string_view caller, std::initializer_list<Operand> inputs,
                         const Compute& compute) {
  return observed(caller, inputs, [&]() -> Tensor {
    const Tensor& x = *inputs.begin()->tensor;
    const Dtype dtype = impl(x, caller).dtype();
    if (!graph::is_half(dtype)) return compute(x);
    const Tensor result = compute(x.to(kFloat32));
    return result.to(dtype);
  });
}

}  // namespace tarry::lazy
