#pragma once

#include <algorithm>
#include <cstdint>

namespace tarry::lazy {

/// Decides where to cut a recording that nobody cuts.
///
/// Cutting at the limit exactly would fall at another point of the user's loop each time, and each
/// of those is a new graph. So every op gets a fingerprint of the 64 ops up to it. The least one
/// seen between half full and full marks a point of the loop, and the cut waits for it to recur,
/// but only until twice the limit.
class GrowthLimit {
 public:
  static constexpr int64_t kDefaultNodes = int64_t{1} << 17;

  GrowthLimit(int64_t nodes, int64_t dead_input_bytes)
      : nodes_(nodes), dead_input_bytes_(dead_input_bytes) {}

  /// Whether to cut before the op that `signature` describes.
  bool cut_before(uint64_t signature, int64_t nodes, int64_t dead_input_bytes) {
    fingerprint_ = (fingerprint_ << 1) + scramble(signature);
    const auto fuller_than = [&](int64_t halves) {
      return 2 * nodes >= halves * nodes_ || 2 * dead_input_bytes >= halves * dead_input_bytes_;
    };
    if (!fuller_than(1)) {
      mark_ = UINT64_MAX;
      return false;
    }
    if (!fuller_than(2)) {
      mark_ = std::min(mark_, fingerprint_);
      return false;
    }
    return fingerprint_ <= mark_ || fuller_than(4);
  }

 private:
  static uint64_t scramble(uint64_t bits) {
    bits *= 0x9E3779B97F4A7C15;
    return bits ^ (bits >> 32);
  }

  int64_t nodes_;
  int64_t dead_input_bytes_;
  uint64_t fingerprint_ = 0;
  uint64_t mark_ = UINT64_MAX;
};

}  // namespace tarry::lazy
