#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "executable/card.h"
#include "executable/step_log.h"
#include "graph/call.h"
#include "tarry/metrics.h"

namespace tarry {

/// What one step of an executable asks of its device.
struct StepCost {
  /// A launch that joins the grid before it counts as none.
  int64_t launches = 0;
  int64_t kernel_bytes = 0;
  int64_t library_bytes = 0;
  int64_t collective_bytes = 0;
  double flops = 0;
  /// The name of the dtype that those are in.
  std::string_view dtype;
  bool tf32 = false;

  static StepCost of(const graph::Call& call);
  static StepCost of(const proto::Executable::Step& step);

  int64_t bytes() const { return kernel_bytes + library_bytes + collective_bytes; }
  /// The model: a launch, and then either FLOPs at the libraries' rate or bytes at the memory's. A
  /// collective's transfer goes on beside the later steps, and is not in this.
  double seconds_on(const Card& card) const;
};

/// Of one run.
metrics::Estimate estimate_of(const proto::Executable& executable, const Card& card);
/// The same run as a profile would show it, if it began at `start`.
std::vector<StepTime> modelled_times(const proto::Executable& executable, const Card& card,
                                     double start = 0);

}  // namespace tarry
