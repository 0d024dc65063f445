#include "inspection/profile_report.h"

#include <algorithm>
#include <map>

#include "graph/fail.h"
#include "inspection/breakdown.h"
#include "inspection/user_lines.h"

namespace tarry::inspection {

std::string profile_table(const StepLog& log, Format format) {
  Breakdown breakdown;
  bool is_modelled = false;
  for (const StepLog::Run& run : log.runs()) {
    breakdown.add(run);
    is_modelled |= run.is_modelled;
  }
  const Json steps = breakdown.json();
  const int64_t dropped = log.dropped_runs();
  if (format == Format::Json)
    return json_text({{"steps", steps}, {"dropped_runs", dropped}, {"modelled", is_modelled}});
  return table_text(breakdown_rows(steps)) +
         (dropped > 0 ? fmt::format("The profile was full for the last {} runs.\n", dropped) : "") +
         (is_modelled ? "A dry device's times are modelled, not measured.\n" : "");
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
      UserLines lines;
      for (int i = 0; run.origin && i < step.step_count; ++i)
        lines.add(*run.origin, run.executable->steps(step.first_step + i));
      events.push_back({{"name", work_text(*run.executable, step)},
                        {"ph", "X"},
                        {"pid", 1},
                        {"tid", track->second},
                        {"ts", 1e6 * (step.start - origin)},
                        {"dur", 1e6 * step.seconds},
                        {"args", {{"lines", lines.all()}}}});
    }
  }
  return json_text({{"traceEvents", events}, {"otherData", {{"monotonic_seconds", origin}}}});
}

}  // namespace tarry::inspection
