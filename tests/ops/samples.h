#pragma once

#include <vector>

#include <gtest/gtest.h>

#include "tests/ops/table.h"

namespace tarry::test {

/// Odd multiples of 1/256 in (-2, 2), away from every kink and tie.
std::vector<double> sample(const Dims& shape, int64_t number);
Tensors samples(const OpCase& op, Dtype dtype);

testing::AssertionResult within(const std::vector<double>& actual,
                                const std::vector<double>& expected, double tolerance);

// Against central differences in float64.
testing::AssertionResult has_right_gradient(const OpCase& op);
/// Along one direction.
testing::AssertionResult has_right_second_derivative(const OpCase& op);

}  // namespace tarry::test
