#pragma once

#include <string>

#include "executable/step_log.h"
#include "tarry/format.h"

namespace tarry::inspection {

/// One row for each distinct piece of work on each device, the most time first.
std::string profile_table(const StepLog& log, Format format);

/// In the Trace Event Format, with a track for each device.
std::string chrome_trace(const StepLog& log);

}  // namespace tarry::inspection
