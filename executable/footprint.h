#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "executable/executable.pb.h"

// A step's *footprint* is what it needs beyond the tensors that exist: its new outputs, and its
// arena. The *room* is what the device has for that.

namespace tarry {

inline constexpr int64_t kBoundlessRoom = INT64_MAX;

inline int64_t new_output_bytes(const proto::Executable& executable) {
  int64_t bytes = 0;
  for (const auto& output : executable.outputs()) bytes += output.has_donor() ? 0 : output.bytes();
  return bytes;
}

inline int64_t footprint_of(const proto::Executable& executable) {
  return new_output_bytes(executable) + executable.arena_bytes();
}

/// What a step that does not fit is planned for. It is up to 1/64 less than the room, so that a few
/// more tensors seldom make another plan.
inline int64_t budget_within(int64_t room) {
  const auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(room / 64, 1)));
  return std::max<int64_t>(room / step * step, 1);
}

}  // namespace tarry
