#pragma once

#include <array>

#include "tarry/functions.h"

namespace tarry::lazy {

/// The running results of `combine(earlier, later)` along an axis, on values that come in `N`
/// parts. Each round doubles how far back the results reach, so a length of n takes log2(n)
/// kernels.
template <size_t N, typename Combine>
std::array<Tensor, N> scan(std::array<Tensor, N> parts, int64_t dim, const Combine& combine) {
  const int64_t length = parts[0].dim() == 0 ? 1 : parts[0].size(dim);
  const auto slices = [&](int64_t first, int64_t end) {
    std::array<Tensor, N> sliced;
    for (size_t i = 0; i < N; ++i) sliced[i] = parts[i].slice(dim, first, end);
    return sliced;
  };
  for (int64_t reach = 1; reach < length; reach *= 2) {
    const std::array<Tensor, N> finished = slices(0, reach);
    const std::array<Tensor, N> rest = combine(slices(0, length - reach), slices(reach, length));
    for (size_t i = 0; i < N; ++i) parts[i] = cat({finished[i], rest[i]}, dim);
  }
  return parts;
}

template <typename Combine>
Tensor scan(const Tensor& x, int64_t dim, const Combine& combine) {
  return scan(std::array{x.clone()}, dim, [&](const auto& earlier, const auto& later) {
    return std::array{combine(earlier[0], later[0])};
  })[0];
}

}  // namespace tarry::lazy
