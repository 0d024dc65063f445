#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tarry::runtime::dry {

/// The contents of a dry device's buffer, as the host has them or can compute them.
class HostValue {
 public:
  /// A mask or a batch of labels is smaller than this, and most weights and images are larger.
  static constexpr int64_t kMaxUploadBytes = int64_t{2} << 20;

  virtual ~HostValue() = default;

  /// Any thread may call it. The result lasts as long as this does.
  virtual std::span<const std::byte> bytes() = 0;
};

}  // namespace tarry::runtime::dry
