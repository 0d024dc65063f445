#include "tests/programs/slopes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "tests/kernels/captured_step.h"
#include "tests/programs/player.h"

namespace tarry::test {
namespace {

using Values = std::vector<oracle::Value>;

constexpr double kStep = 1e-7;

bool can_follow_all(const graph::Graph& graph, const Values& before, const Values& after) {
  const auto number = [](graph::Word x) { return std::bit_cast<double>(x); };
  for (graph::NodeId id = 0; id < graph.size(); ++id) {
    if (graph::is_float(graph.node(id).dtype) &&
        !std::ranges::equal(before[id], after[id], can_follow, number, number))
      return false;
  }
  return true;
}

}  // namespace

bool can_follow(double from, double to) {
  if (std::isfinite(from) && from + kStep == from) return false;
  return std::bit_cast<graph::Word>(from) == std::bit_cast<graph::Word>(to) ||
         std::abs(to - from) < 0.01;
}

std::optional<Slopes> slopes_of(const Program& program) {
  Player player(Player::Mode::Differentiate);
  CapturedStep step = CapturedStep::of([&] {
    player.differentiate(program);
    return player.take_outputs();
  });
  if (player.names().empty()) return std::nullopt;

  const auto parameter = std::bit_cast<double>(step.inputs[0][0]);
  const auto values_at = [&](int steps) {
    step.inputs[0][0] = std::bit_cast<graph::Word>(parameter + steps * kStep);
    return oracle::interpret_nodes(step.graph, step.inputs, step.scalars,
                                   oracle::Floats::AllDouble);
  };
  const auto output = [&](const Values& values, size_t i) {
    return std::bit_cast<double>(values[step.graph.outputs()[i].node][0]);
  };
  const Values values = values_at(0);
  const Values next = values_at(1);
  if (!can_follow_all(step.graph, values, next)) return std::nullopt;
  const double result = output(values, 0);
  const double derivative = output(values, 1);
  const double below = (result - output(values_at(-1), 0)) / kStep;
  const double above = (output(next, 0) - result) / kStep;
  const double slope = std::midpoint(below, above);
  const double error = 10 * std::abs(above - below) + 1e-5 * (1 + std::abs(slope)) +
                       1e-14 * std::abs(result) / kStep;
  if (!std::isfinite(derivative + error) || error > 0.01 * (1 + std::abs(slope)))
    return std::nullopt;
  return Slopes{.listing = player.listing(),
                .by_autograd = derivative,
                .by_differences = slope,
                .error = error};
}

std::optional<std::string> check_against_finite_differences(const Program& program) {
  const std::optional<Slopes> slopes = slopes_of(program);
  if (!slopes || std::abs(slopes->by_autograd - slopes->by_differences) <= slopes->error)
    return std::nullopt;
  return fmt::format("{}the derivative is {}, and not within {} of {}", slopes->listing,
                     slopes->by_autograd, slopes->error, slopes->by_differences);
}

}  // namespace tarry::test
