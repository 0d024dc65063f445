#include "tests/programs/program.h"

#include <random>
#include <utility>

namespace tarry::test {

Program random_program(uint64_t seed, size_t statements) {
  std::mt19937_64 random(seed);
  Program program(statements);
  for (Statement& statement : program) statement.seed = random();
  return program;
}

std::optional<std::string> shortest_failure(Program program, const Check& check) {
  std::optional<std::string> failure = check(program);
  bool has_shrunk = failure.has_value();
  const auto take_if_it_fails = [&](const Program& smaller) {
    std::optional<std::string> still = check(smaller);
    if (!still) return false;
    program = smaller;
    failure = std::move(still);
    return has_shrunk = true;
  };
  while (std::exchange(has_shrunk, false)) {
    for (auto i = std::ssize(program); i-- > 0;) {
      Program shorter = program;
      shorter.erase(shorter.begin() + i);
      take_if_it_fails(shorter);
    }
    for (size_t i = 0; i < program.size(); ++i) {
      Program shallower = program;
      for (int& depth = shallower[i].depth = 0; depth < program[i].depth; ++depth) {
        if (take_if_it_fails(shallower)) break;
      }
    }
  }
  return failure;
}

}  // namespace tarry::test
