#include "inspection/recomputation.h"

#include <map>

#include <fmt/format.h>

#include "executable/footprint.h"
#include "executable/step_cost.h"
#include "inspection/user_lines.h"

namespace tarry::inspection {
namespace {

struct Work {
  int64_t steps = 0;
  int64_t bytes = 0;
  double flops = 0;

  void add(const StepCost& cost) {
    ++steps;
    bytes += cost.bytes();
    flops += cost.flops;
  }

  Json json() const { return {{"steps", steps}, {"bytes", bytes}, {"flops", flops}}; }
};

double percent_more(const Json& recomputation, const char* what) {
  const double needed = recomputation["needed"][what];
  return needed > 0 ? 100 * recomputation["added"][what].get<double>() / needed : 0;
}

}  // namespace

Json recomputation_of(const proto::Origin& origin, const proto::Executable& executable) {
  Work needed;
  Work added;
  std::map<std::string, std::pair<Work, UserLines>> pieces;
  for (int i = 0; i < executable.steps_size(); ++i) {
    const proto::Executable::Step& step = executable.steps(i);
    const StepCost cost = StepCost::of(step);
    (step.recomputes() ? added : needed).add(cost);
    if (!step.recomputes()) continue;
    auto& [work, lines] = pieces[step_text(executable, i)];
    work.add(cost);
    lines.add(origin, step);
  }
  Json rows = Json::array();
  for (const auto& [text, piece] : pieces) {
    rows.push_back(piece.first.json());
    rows.back().update({{"work", text}, {"lines", piece.second.all()}});
  }
  return {{"unlimited_bytes", executable.unlimited_bytes()},
          {"limited_bytes", footprint_of(executable)},
          {"needed", needed.json()},
          {"added", added.json()},
          {"pieces", std::move(rows)}};
}

std::string recomputation_text(const Json& recomputation) {
  const int64_t unlimited = recomputation["unlimited_bytes"];
  return fmt::format(
      "its outputs and arena take {}{}. It recomputes {}, which adds {:.0f}% to its FLOPs and "
      "{:.0f}% to the bytes that it moves",
      bytes_text(recomputation["limited_bytes"]),
      unlimited > 0 ? " in place of " + bytes_text(unlimited) : "",
      count_text(recomputation["added"]["steps"], "step", "steps"),
      percent_more(recomputation, "flops"), percent_more(recomputation, "bytes"));
}

std::vector<Row> recomputation_rows(const Json& recomputation) {
  std::vector<Row> rows = {{"times", "moves", "FLOPs", "work", "from"}};
  for (const Json& piece : recomputation["pieces"]) {
    rows.push_back({piece["steps"].dump(), bytes_text(piece["bytes"]),
                    piece["flops"] > 0 ? flops_text(piece["flops"]) : "", piece["work"],
                    lines_text(piece["lines"])});
  }
  return rows;
}

}  // namespace tarry::inspection
