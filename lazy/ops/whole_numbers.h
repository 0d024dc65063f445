#pragma once

#include <string_view>

#include "lazy/recording/primitives.h"

namespace tarry::lazy {

enum class Rounding : bool { TowardZero, Down };

Tensor quotient(const Operand& a, const Operand& b, Rounding rounding);
Tensor remainder(const Operand& a, const Operand& b, Rounding rounding);

/// And, Or or Xor, on integers or bools.
Tensor bitwise(std::string_view caller, graph::Op op, const Operand& a, const Operand& b);

}  // namespace tarry::lazy
