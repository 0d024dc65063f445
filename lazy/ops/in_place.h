#pragma once

#include <string_view>

#include "lazy/recording/primitives.h"

namespace tarry::lazy {

/// Writes `source` into `target`, and makes it part of the history of every view of the two.
void assign(std::string_view caller, const Tensor& target, const Operand& source);

}  // namespace tarry::lazy
