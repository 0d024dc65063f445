#pragma once

#include <string_view>

#include "tarry/tensor.h"

namespace tarry::lazy {

/// `a.matmul(b)` outside autocast, but in float32 for 16-bit floats. An op that goes on to add a
/// bias then rounds only once.
Tensor unrounded_matmul(std::string_view caller, const Tensor& a, const Tensor& b);

}  // namespace tarry::lazy
