#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace simulator {

/// Rounds to TF32's ten bits of fraction, with ties away from zero.
inline float to_tf32(float value) {
  constexpr uint32_t kDropped = (1U << 13) - 1;
  if (!std::isfinite(value)) return value;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + (kDropped / 2) + 1) & ~kDropped);
}

}  // namespace simulator
