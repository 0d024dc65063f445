#include "runtime/executable.h"

#include <algorithm>
#include <utility>

#include "executable/footprint.h"
#include "executable/step_cost.h"
#include "executable/upgrade.h"
#include "graph/fail.h"

namespace tarry::runtime {

Executable::Executable(proto::Executable message)
    : message_(std::make_shared<proto::Executable>(std::move(message))),
      scratch_bytes_(message_->arena_bytes()),
      footprint_(footprint_of(*message_)) {
  if (message_->format_version() != kExecutableFormatVersion) {
    fail("executable: format version {} is not supported; this build reads version {}",
         message_->format_version(), kExecutableFormatVersion);
  }
  for (const auto& input : message_->inputs()) {
    reads_input_.push_back(input.read());
    overwrites_input_.push_back(input.verdict() != "still_reachable" &&
                                input.verdict() != "donation_off");
  }
  for (const auto& output : message_->outputs()) {
    outputs_.push_back({.bytes = output.bytes()});
    if (output.has_donor()) {
      outputs_.back().donor = output.donor();
      ++aliases_.count;
      aliases_.bytes += output.bytes();
    }
  }
  for (const auto& step : message_->steps()) {
    copies_.count += step.has_copy() ? 1 : 0;
    copies_.bytes += step.copy().bytes();
    collective_count_ += step.has_collective() ? 1 : 0;
  }
}

bool Executable::has_general_kernels() const {
  return std::ranges::any_of(message_->kernels(), &proto::Executable::Kernel::general);
}

const metrics::Estimate& Executable::estimate(const Card& card) const {
  if (!estimate_) estimate_ = estimate_of(*message_, card);
  return *estimate_;
}

}  // namespace tarry::runtime
