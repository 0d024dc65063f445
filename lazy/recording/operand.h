#pragma once

#include "tarry/scalar.h"
#include "tarry/tensor.h"

namespace tarry::lazy {

/// A number that is part of the graph, not an argument to it: a constant inside a composed op.
struct Literal {
  explicit Literal(Scalar value) : value(value) {}
  Scalar value;
};

/// A tensor, a scalar or a literal, borrowed for the length of a call.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor(&tensor) {}
  Operand(Scalar value) : value(value) {}
  Operand(Literal literal) : value(literal.value), is_literal(true) {}

  /// Null for a number.
  const Tensor* tensor = nullptr;
  Scalar value = 0;
  bool is_literal = false;
};

}  // namespace tarry::lazy
