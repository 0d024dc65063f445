#pragma once

#include <bit>
#include <concepts>
#include <cstdint>

#include "tarry/dtype.h"

namespace tarry {

/// A number given to an op. It is an argument of the compiled step, so changing it compiles
/// nothing.
class Scalar {
 public:
  template <std::integral T>
  Scalar(T value)
      : bits_(static_cast<int64_t>(value)), dtype_(std::same_as<T, bool> ? kBool : kInt64) {}
  template <std::floating_point T>
  Scalar(T value) : bits_(std::bit_cast<int64_t>(static_cast<double>(value))), dtype_(kFloat32) {}

  /// The dtype of a tensor made from it alone.
  Dtype dtype() const { return dtype_; }

  template <typename T>
  T to() const {
    return dtype_ == kFloat32 ? static_cast<T>(std::bit_cast<double>(bits_))
                              : static_cast<T>(bits_);
  }

 private:
  int64_t bits_;
  Dtype dtype_;
};

}  // namespace tarry
