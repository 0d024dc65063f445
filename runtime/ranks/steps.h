#pragma once

#include <span>
#include <vector>

#include "runtime/frame.h"
#include "runtime/ranks/group.h"

// An executable's collectives, on any device.

namespace tarry::runtime {

struct StartStep {
  StartStep(const proto::Executable& executable, const proto::Executable::Collective& stored);

  Group::Pending start(std::span<const graph::Word> frame, void* stream = nullptr) const;

  /// With no address yet.
  Call call;
  Binding buffer;
  Binding ticket;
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
