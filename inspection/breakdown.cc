#include "inspection/breakdown.h"

#include <algorithm>

#include <fmt/format.h>

#include "executable/step_cost.h"

namespace tarry::inspection {
namespace {

/// A library call is judged by its FLOPs, and all else by its bytes.
std::string rate_text(const Json& row) {
  const double seconds = row["seconds"];
  if (seconds == 0) return "";
  if (row["flops"] > 0) return flops_text(row["flops"].get<double>() / seconds) + "/s";
  return fmt::format("{:.1f} GB/s", 1e-9 * row["bytes"].get<double>() / seconds);
}

}  // namespace

void Breakdown::add(const StepLog::Run& run) {
  for (const StepTime& timed : run.steps) {
    Totals& totals = totals_[{run.device, work_text(*run.executable, timed)}];
    totals.time.add(timed.seconds);
    for (int i = timed.first_step; i < timed.first_step + timed.step_count; ++i) {
      const proto::Executable::Step& step = run.executable->steps(i);
      const StepCost cost = StepCost::of(step);
      totals.bytes += cost.bytes();
      totals.flops += cost.flops;
      if (run.origin) totals.lines.add(*run.origin, step);
    }
  }
}

Json Breakdown::json() const {
  std::vector<Json> rows;
  rows.reserve(totals_.size());
  for (const auto& [what, totals] : totals_) {
    rows.push_back({{"device", what.first},
                    {"work", what.second},
                    {"calls", totals.time.count},
                    {"seconds", totals.time.seconds},
                    {"bytes", totals.bytes},
                    {"flops", totals.flops},
                    {"lines", totals.lines.all()}});
  }
  std::ranges::sort(rows, std::greater(),
                    [](const Json& row) { return row["seconds"].get<double>(); });
  return rows;
}

std::string work_text(const proto::Executable& executable, const StepTime& step) {
  const std::string work = step_text(executable, step.first_step);
  return step.step_count == 1
             ? work
             : fmt::format("{} (and {} more in its grid)", work, step.step_count - 1);
}

std::vector<Row> breakdown_rows(const Json& breakdown) {
  double all = 0;
  for (const Json& row : breakdown) all += row["seconds"].get<double>();
  std::vector<Row> rows = {{"time", "share", "calls", "each", "bytes", "rate", "device", "work"}};
  for (const Json& row : breakdown) {
    const double seconds = row["seconds"];
    const int64_t calls = row["calls"];
    // The work is the widest cell by far, so a column after it would lie off the screen.
    const std::string lines = row["lines"].empty() ? "" : ", at " + lines_text(row["lines"]);
    rows.push_back({seconds_text(seconds), fmt::format("{:.1f}%", 100 * seconds / all),
                    std::to_string(calls), seconds_text(seconds / static_cast<double>(calls)),
                    bytes_text(row["bytes"]), rate_text(row), row["device"],
                    row["work"].get<std::string>() + lines});
  }
  return rows;
}

}  // namespace tarry::inspection
