#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <type_traits>
#include <vector>

#include "tarry/tensor.h"

namespace tarry {

namespace detail {
TARRY_API Tensor upload(const void* elements, size_t count, Dtype dtype, const Dims& shape);
TARRY_API Tensor upload(const std::vector<Scalar>& values, Dtype dtype, const Dims& shape);
}  // namespace detail

/// A copy of `values` in row-major order. Floating-point values give float32, integers int64.
template <typename T>
  requires std::floating_point<T> || std::signed_integral<T> || std::same_as<T, bool>
Tensor tensor(const std::vector<T>& values, const Dims& shape) {
  using Element =
      std::conditional_t<std::floating_point<T>, float,
                         std::conditional_t<std::same_as<T, bool>, unsigned char, int64_t>>;
  const Dtype dtype = Scalar(T()).dtype();
  if constexpr (std::same_as<T, Element>) {
    return detail::upload(values.data(), values.size(), dtype, shape);
  } else {
    const std::vector<Element> elements(values.begin(), values.end());
    return detail::upload(elements.data(), elements.size(), dtype, shape);
  }
}
/// The same in a given dtype, converted as by `to`.
template <typename T>
  requires std::is_arithmetic_v<T>
Tensor tensor(const std::vector<T>& values, const Dims& shape, Dtype dtype) {
  return detail::upload(std::vector<Scalar>(values.begin(), values.end()), dtype, shape);
}
template <typename T>
Tensor tensor(const std::vector<T>& values) {
  return tensor(values, static_cast<int64_t>(values.size()));
}
template <typename T>
Tensor tensor(std::initializer_list<T> values, const Dims& shape) {
  return tensor(std::vector<T>(values), shape);
}
template <typename T>
Tensor tensor(std::initializer_list<T> values) {
  return tensor(std::vector<T>(values));
}

TARRY_API Tensor zeros(const Dims& shape, Dtype dtype = kFloat32);
TARRY_API Tensor ones(const Dims& shape, Dtype dtype = kFloat32);
TARRY_API Tensor full(const Dims& shape, Scalar value, Dtype dtype);
inline Tensor full(const Dims& shape, Scalar value) { return full(shape, value, value.dtype()); }
/// On the device of `x`. All the others create on current_device().
TARRY_API Tensor zeros_like(const Tensor& x);
/// 0, 1, ..., end - 1, as int64.
TARRY_API Tensor arange(int64_t end);

/// Restarts the random numbers. The same seed and the same calls give the same tensors.
TARRY_API void manual_seed(uint64_t seed);
/// Where the random numbers stand, as a tensor that can be saved.
TARRY_API Tensor get_rng_state();
TARRY_API void set_rng_state(const Tensor& state);
/// Uniform in [0, 1).
TARRY_API Tensor rand(const Dims& shape);
TARRY_API Tensor randn(const Dims& shape);
/// Uniform in [low, high), as int64.
TARRY_API Tensor randint(int64_t low, int64_t high, const Dims& shape);
inline Tensor randint(int64_t high, const Dims& shape) { return randint(0, high, shape); }

}  // namespace tarry
