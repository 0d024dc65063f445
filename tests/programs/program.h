#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tarry::test {

struct Statement {
  /// All that the statement chooses comes from this.
  uint64_t seed = 0;
  /// How deeply its expressions nest, at most.
  int depth = 3;
};

/// Any list of statements is a valid program, so one that fails can be cut down.
using Program = std::vector<Statement>;

/// Runs a program. If it goes wrong: its listing, and how.
using Check = std::function<std::optional<std::string>(const Program&)>;

Program random_program(uint64_t seed, size_t statements);

/// If the check fails, its failure once no statement can be left out or made shallower.
std::optional<std::string> shortest_failure(Program program, const Check& check);

}  // namespace tarry::test
