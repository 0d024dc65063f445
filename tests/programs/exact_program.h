#pragma once

#include "tests/programs/program.h"

namespace tarry::test {

/// A Check of views and in-place updates against the eager model, with donation off and on.
///
/// Every value is a small integer, which a float holds exactly in any order of summation. So the
/// two must agree to the bit.
std::optional<std::string> check_against_eager_model(const Program& program);

}  // namespace tarry::test
