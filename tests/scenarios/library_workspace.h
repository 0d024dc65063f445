#pragma once

#include "tests/inspection.h"

namespace tarry::test {

/// What the device's matrix library asks for, on top of the recording's own temporaries. The real
/// cuBLASLt may ask for megabytes, however small the matmul.
inline int64_t library_workspace() {
  const proto::Executable plan = plan_of_recording();
  return session().device().load(plan)->scratch_bytes() - plan.arena_bytes();
}

}  // namespace tarry::test
