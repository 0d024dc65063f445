#pragma once

#include <cstdint>

#include "executable/executable.pb.h"

namespace tarry::runtime {

/// Finds room for the workspaces of an executable's library calls. They share a stretch after the
/// arena, but a large one starts within the arena, where its step leaves that free.
class Workspaces {
 public:
  explicit Workspaces(const proto::Executable& executable) : executable_(executable) {}

  /// The offset, from the start of the arena, for the call that is that step.
  int64_t place(int step, int64_t bytes);
  /// What those need beyond the arena.
  int64_t extra_bytes() const { return extra_bytes_; }

 private:
  const proto::Executable& executable_;
  int64_t extra_bytes_ = 0;
};

}  // namespace tarry::runtime
