#pragma once

#include <span>
#include <vector>

#include "runtime/collectives/group.h"
#include "runtime/frame.h"

// An executable's collectives, on any device.

namespace tarry::runtime {

struct StartStep {
  StartStep(const proto::Executable& executable, const proto::Executable::Collective& stored);

  Group::Pending start(std::span<const graph::Word> frame, void* stream = nullptr) const;

  /// With no address yet.
  Call call;
  Binding buffer;
  Binding received;
  Binding tag;
};

struct AwaitStep {
  size_t collective;
};

/// Those that one run has started, in order.
using Started = std::vector<Group::Pending>;

/// A run that fails must still wait for them, since they are at work in its buffers. It returns
/// their first failure.
std::exception_ptr wait_for_all(const Started& started);

}  // namespace tarry::runtime
