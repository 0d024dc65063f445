#pragma once

#include "tarry/tensor.h"

// Operands broadcast, and their dtypes are promoted as in PyTorch. Division is true division, and a
// remainder has the sign of the divisor.

namespace tarry {

#define TARRY_DECLARE_OPERATOR(symbol)                                \
  TARRY_API Tensor operator symbol(const Tensor& a, const Tensor& b); \
  TARRY_API Tensor operator symbol(const Tensor& a, Scalar b);        \
  TARRY_API Tensor operator symbol(Scalar a, const Tensor& b);

TARRY_DECLARE_OPERATOR(+)
TARRY_DECLARE_OPERATOR(-)
TARRY_DECLARE_OPERATOR(*)
TARRY_DECLARE_OPERATOR(/)
TARRY_DECLARE_OPERATOR(%)
TARRY_DECLARE_OPERATOR(&)
TARRY_DECLARE_OPERATOR(|)
TARRY_DECLARE_OPERATOR(^)
TARRY_DECLARE_OPERATOR(==)
TARRY_DECLARE_OPERATOR(!=)
TARRY_DECLARE_OPERATOR(<)
TARRY_DECLARE_OPERATOR(<=)
TARRY_DECLARE_OPERATOR(>)
TARRY_DECLARE_OPERATOR(>=)

#undef TARRY_DECLARE_OPERATOR

TARRY_API Tensor operator-(const Tensor& x);
TARRY_API Tensor operator~(const Tensor& x);

}  // namespace tarry
