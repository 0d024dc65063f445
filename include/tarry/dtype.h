#pragma once

#include <cstdint>
#include <iosfwd>

#include "tarry/export.h"

namespace tarry {

enum class Dtype : uint8_t {
  Bool,
  Int64,
  Float32,
  UInt8,
  Int8,
  Int16,
  Int32,
  Float16,
  BFloat16,
  Float64
};

inline constexpr Dtype kBool = Dtype::Bool;
inline constexpr Dtype kUInt8 = Dtype::UInt8;
inline constexpr Dtype kInt8 = Dtype::Int8;
inline constexpr Dtype kInt16 = Dtype::Int16;
inline constexpr Dtype kInt32 = Dtype::Int32;
inline constexpr Dtype kInt64 = Dtype::Int64;
inline constexpr Dtype kFloat16 = Dtype::Float16;
inline constexpr Dtype kBFloat16 = Dtype::BFloat16;
inline constexpr Dtype kFloat32 = Dtype::Float32;
inline constexpr Dtype kFloat64 = Dtype::Float64;

inline constexpr Dtype kInt = kInt32;
inline constexpr Dtype kLong = kInt64;
inline constexpr Dtype kHalf = kFloat16;
inline constexpr Dtype kFloat = kFloat32;
inline constexpr Dtype kDouble = kFloat64;

TARRY_API std::ostream& operator<<(std::ostream& out, Dtype dtype);

}  // namespace tarry
