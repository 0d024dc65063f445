#pragma once

#include <string_view>

#include "lazy/recording/primitives.h"
#include "tarry/operators.h"

// The differentiable binary ops on any mix of tensors, scalars and literals, for composed ops.

namespace tarry::lazy {

Tensor add(std::string_view caller, const Operand& a, const Operand& b);
Tensor sub(std::string_view caller, const Operand& a, const Operand& b);
Tensor mul(std::string_view caller, const Operand& a, const Operand& b);
Tensor div(std::string_view caller, const Operand& a, const Operand& b);
Tensor compare(std::string_view caller, graph::Op op, const Operand& a, const Operand& b);
Tensor select(const Tensor& condition, const Operand& a, const Operand& b);

/// For an op that ends in a view of a temporary: a result that is no view to autograd, and so can
/// have hooks. It is the same buffer.
inline Tensor own_result(const Tensor& view) { return view.requires_grad() ? view.clone() : view; }

/// Makes `y` a function of `x` that is flat wherever it has a slope at all.
Tensor with_zero_gradient(const Tensor& x, Tensor y);

inline Tensor operator+(const Tensor& a, Literal b) { return add("add", a, b); }
inline Tensor operator-(const Tensor& a, Literal b) { return sub("sub", a, b); }
inline Tensor operator-(Literal a, const Tensor& b) { return sub("sub", a, b); }
inline Tensor operator*(const Tensor& a, Literal b) { return mul("mul", a, b); }
inline Tensor operator/(const Tensor& a, Literal b) { return div("div", a, b); }
inline Tensor operator/(Literal a, const Tensor& b) { return div("div", a, b); }

/// `dtype`, or the default floating-point dtype if it is not one.
inline Dtype floating(Dtype dtype) { return graph::is_float(dtype) ? dtype : kFloat32; }

}  // namespace tarry::lazy
