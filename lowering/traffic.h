#pragma once

#include <cstdint>

#include "lowering/codegen/kernel_plan.h"

namespace tarry::lowering {

/// The distinct sectors of memory that a launch touches, in bytes. What it touches twice is taken
/// to stay in the cache meanwhile.
struct Traffic {
  int64_t read_bytes = 0;
  int64_t written_bytes = 0;
};

/// From the kernel's loads and stores. `extents` are the launch's own.
Traffic traffic_of(ir::LaunchOp launch, ir::KernelOp kernel, const KernelPlan& plan,
                   llvm::ArrayRef<int64_t> extents);

}  // namespace tarry::lowering
