#pragma once

#include <cstdint>

namespace simulator {

/// What is simulated. The defaults describe two H100s, with less memory.
struct Settings {
  int device_count = 2;
  /// 90 for sm_90.
  int sm = 90;
  int sm_count = 132;
  uint64_t memory_bytes = uint64_t{8} << 30;
  uint64_t seed = 1;
  /// Zero for a cuBLASLt that computes in float32 even where TensorFloat-32 is allowed.
  int uses_tf32 = 1;

  /// Ends the process if a variable is not a number.
  static Settings from_environment();

  /// The most shared memory that a kernel can opt in to.
  int max_shared_bytes() const;
  int max_threads_per_sm() const;
};

// The limits that every architecture from sm_80 on has in common.
constexpr int kMaxBlockThreads = 1024;
constexpr int kMaxBlockDepth = 64;
constexpr int kMaxGridWidth = 0x7FFFFFFF;
constexpr int kMaxGridHeight = 65535;
constexpr int kRegistersPerBlock = 65536;
constexpr int kDefaultSharedBytes = 48 * 1024;

}  // namespace simulator
