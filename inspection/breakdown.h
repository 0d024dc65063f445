#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "executable/step_log.h"
#include "inspection/user_lines.h"

namespace tarry::inspection {

/// Time, bytes and FLOPs, summed for each distinct piece of work on each device.
class Breakdown {
 public:
  void add(const StepLog::Run& run);

  /// An object for each piece of work, the most time first.
  Json json() const;

 private:
  struct Totals {
    Timed time;
    int64_t bytes = 0;
    double flops = 0;
    UserLines lines;
  };

  /// By device and work.
  std::map<std::pair<std::string, std::string>, Totals> totals_;
};

/// What one step of a run does, or several that ran as one.
std::string work_text(const proto::Executable& executable, const StepTime& step);

/// The table of Breakdown::json(), with its headings first.
std::vector<Row> breakdown_rows(const Json& breakdown);

}  // namespace tarry::inspection
