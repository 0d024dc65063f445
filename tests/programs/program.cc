#include "tests/programs/program.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <ranges>
#include <utility>

#include <fmt/format.h>

namespace tarry::test {

Program random_program(uint64_t seed, size_t statements) {
  std::mt19937_64 random(seed);
  Program program(statements);
  for (Statement& statement : program) statement.seed = random();
  return program;
}

Program long_program(uint64_t seed, size_t longest) {
  constexpr double kShortest = 10;
  const double share = std::ldexp(std::mt19937_64(~seed)(), -64);
  return random_program(seed, std::lround(kShortest * std::pow(longest / kShortest, share)));
}

std::string Failure::as_test(std::string_view name, std::string_view check) const {
  std::string text;
  for (const auto line : std::views::split(report, '\n'))
    text += fmt::format("// {}\n", std::string_view(line.begin(), line.end()));
  text += fmt::format("TEST_F(FreshSession, {}) {{\n  const Program program = {{\n", name);
  for (const auto& [seed, depth] : program)
    text += fmt::format("      {{{}U, {}}},\n", seed, depth);
  return text + fmt::format("  }};\n  EXPECT_EQ({}(program), std::nullopt);\n}}\n", check);
}

std::optional<Failure> shortest_failure(Program program, const Check& check) {
  std::optional<std::string> failure = check(program);
  if (!failure) return std::nullopt;
  bool has_shrunk = true;
  const auto take_if_it_fails = [&](const Program& smaller) {
    std::optional<std::string> still = check(smaller);
    if (!still) return false;
    program = smaller;
    failure = std::move(still);
    return has_shrunk = true;
  };
  while (std::exchange(has_shrunk, false)) {
    for (auto count = std::ssize(program) / 2; count > 0; count /= 2) {
      for (auto end = std::ssize(program); end > 0; end -= count) {
        Program shorter = program;
        shorter.erase(shorter.begin() + std::max<int64_t>(end - count, 0), shorter.begin() + end);
        take_if_it_fails(shorter);
      }
    }
    for (size_t i = 0; i < program.size(); ++i) {
      Program shallower = program;
      for (int& depth = shallower[i].depth = 0; depth < program[i].depth; ++depth) {
        if (take_if_it_fails(shallower)) break;
      }
    }
  }
  return Failure{.program = program, .report = *failure};
}

}  // namespace tarry::test
