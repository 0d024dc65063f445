#pragma once

#include <source_location>
#include <string_view>

#include "lazy/recording/primitives.h"

namespace tarry::lazy {

enum class Rounding : bool { TowardZero, Down };

Tensor quotient(const Operand& a, const Operand& b, Rounding rounding,
                std::source_location where = {});
Tensor remainder(const Operand& a, const Operand& b, Rounding rounding,
                 std::source_location where = {});

/// And, Or or Xor, on integers or bools.
Tensor bitwise(std::string_view caller, graph::Op op, const Operand& a, const Operand& b);

}  // namespace tarry::lazy
