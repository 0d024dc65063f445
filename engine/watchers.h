#pragma once

#include <memory>

#include "executable/step_log.h"
#include "runtime/device_error.h"
#include "tarry/error.h"

// What the scopes of diagnostics.h ask of a cut.

namespace tarry::engine {

/// How many guards of each kind are alive on this thread.
struct Guards {
  int against_compiling = 0;
  int against_loading = 0;
  int against_lost_buffers = 0;
  /// Against a step that would fit, but for its new outputs.
  int against_large_outputs = 0;
};

Guards& guards();

/// A guard stopped a cut before it changed anything.
class GuardTripped : public runtime::DeviceError {
 public:
  using DeviceError::DeviceError;
};

class OutputsTooLarge : public GuardTripped {
 public:
  using GuardTripped::GuardTripped;
};

/// Throws if there is one already.
void start_step_log();
void stop_step_log();
/// Null unless a profile is being taken.
std::shared_ptr<StepLog> step_log();

}  // namespace tarry::engine
