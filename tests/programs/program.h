#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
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
/// From ten statements to `longest`. Each doubling of the length is as likely as another.
Program long_program(uint64_t seed, size_t longest);

struct Failure {
  Program program;
  std::string report;

  /// The source of a test that fails likewise. `check` is the name of the Check.
  std::string as_test(std::string_view name, std::string_view check) const;
};

/// If the check fails, its failure once no statement can be left out or made shallower.
std::optional<Failure> shortest_failure(Program program, const Check& check);

}  // namespace tarry::test
