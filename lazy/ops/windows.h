#pragma once

#include <string_view>

#include "graph/convolution.h"
#include "lazy/tensor_impl.h"

// The arguments that convolution and pooling share.

namespace tarry::lazy {

/// The sizes after the samples and the channels.
inline Dims spatial(const Dims& sizes) { return std::span(sizes.begin() + 2, sizes.end()); }

inline size_t spatial_rank(std::string_view caller, const Tensor& x) {
  const Dims& sizes = impl(x, caller).layout.sizes;
  graph::check_domain(caller, graph::Op::Div, x.dtype());
  if (sizes.size() < 3 || sizes.size() > 5)
    fail("{}: expected [samples, channels] and 1 to 3 more axes, got {}", caller, sizes);
  return sizes.size() - 2;
}

/// One of `values` stands for all of the axes.
inline Dims per_axis(std::string_view caller, std::string_view name, Dims values, size_t rank,
                     int64_t least) {
  graph::check_amounts(caller, name, values, values.size() == 1 ? 1 : rank, least);
  while (values.size() < rank) values.push_back(values[0]);
  return values;
}

}  // namespace tarry::lazy
