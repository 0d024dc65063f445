#pragma once

#include "tests/programs/program.h"

// A run and the interpreter share what autograd has recorded, so neither can show that to be wrong.
// Here the interpreter runs a whole program at nearby values of a parameter. Nothing is compiled.

namespace tarry::test {

struct Slopes {
  std::string listing;
  double by_autograd = 0;
  double by_differences = 0;
  /// Of the latter.
  double error = 0;
};

/// Whether finite differences can follow a float. One that moves fast may cross many stairs of a
/// `floor` in one step, which then look like a slope. What is added to a huge one does not move it.
bool can_follow(double from, double to);

/// Nothing if autograd refuses the program, or if its result is not finite and smooth there.
std::optional<Slopes> slopes_of(const Program& program);

/// A Check that the two are the same.
std::optional<std::string> check_against_finite_differences(const Program& program);

}  // namespace tarry::test
