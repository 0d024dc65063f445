#pragma once

#include <span>
#include <vector>

#include "graph/attention.h"
#include "graph/convolution.h"
#include "tests/oracle/interpreter.h"

// The two large primitives, straight from their definitions.

namespace tarry::oracle {

Value convolve(const graph::Convolution& form, const Value& first, const Value& second);
std::vector<Value> attend(const graph::Attention& form, std::span<const graph::Type> types,
                          std::span<const Value> operands);

}  // namespace tarry::oracle
