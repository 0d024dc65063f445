#include "inspection/profile_report.h"

#include <algorithm>
#include <map>

#include "graph/fail.h"
#include "inspection/words.h"

namespace tarry::inspection {
namespace {

std::string name_of(const StepLog::Run& run, const StepTime& step) {
  const std::string work = step_text(*run.executable, step.first_step);
  return step.step_count == 1
             ? work
             : fmt::format("{} (and {} more in its grid)", work, step.step_count - 1);
}

}  // namespace

std::string profile_table(const StepLog& log, Format format) {
  using Work = std::pair<std::string, std::string>;
  std::map<Work, Timed> totals;
  double all = 0;
  for (const StepLog::Run& run : log.runs()) {
    for (const StepTime& step : run.steps) {
      totals[{run.device, name_of(run, step)}].add(step.seconds);
      all += step.seconds;
    }
  }
  std::vector<std::pair<Work, Timed>> sorted(totals.begin(), totals.end());
  std::ranges::sort(sorted, std::greater(), [](const auto& row) { return row.second.seconds; });

  Json steps = Json::array();
  std::vector<Row> rows = {{"time", "share", "calls", "each", "device", "work"}};
  for (const auto& [work, time] : sorted) {
    steps.push_back({{"device", work.first},
                     {"work", work.second},
                     {"calls", time.count},
                     {"seconds", time.seconds}});
    rows.push_back({seconds_text(time.seconds), fmt::format("{:.1f}%", 100 * time.seconds / all),
                    std::to_string(time.count),
                    seconds_text(time.seconds / static_cast<double>(time.count)), work.first,
                    work.second});
  }
  const int64_t dropped = log.dropped_runs();
  if (format == Format::Json) return json_text({{"steps", steps}, {"dropped_runs", dropped}});
  return table_text(rows) +
         (dropped > 0 ? fmt::format("The profile was full for the last {} runs.\n", dropped) : "");
}

std::string chrome_trace(const StepLog& log) {
  const std::vector<StepLog::Run> runs = log.runs();
  double origin = now();
  for (const StepLog::Run& run : runs) {
    if (!run.steps.empty()) origin = std::min(origin, run.steps.front().start);
  }

  Json events = Json::array();
  std::map<std::string, size_t> tracks;
  for (const StepLog::Run& run : runs) {
    const auto [track, is_new] = tracks.emplace(run.device, tracks.size() + 1);
    if (is_new) {
      events.push_back({{"name", "thread_name"},
                        {"ph", "M"},
                        {"pid", 1},
                        {"tid", track->second},
                        {"args", {{"name", run.device}}}});
    }
    for (const StepTime& step : run.steps) {
      events.push_back({{"name", name_of(run, step)},
                        {"ph", "X"},
                        {"pid", 1},
                        {"tid", track->second},
                        {"ts", 1e6 * (step.start - origin)},
                        {"dur", 1e6 * step.seconds}});
    }
  }
  return json_text({{"traceEvents", events}});
}

}  // namespace tarry::inspection
