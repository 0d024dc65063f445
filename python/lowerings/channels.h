#pragma once

#include "lazy/tensor.h"

// A batch has its samples on the first axis, and their channels or classes on the second.

namespace tarry::python {

/// The shape in which one number for each channel broadcasts against the batch.
inline Dims channel_shape(const Tensor& batch) {
  Dims shape = batch.size(1);
  while (std::ssize(shape) + 1 < batch.dim()) shape.push_back(1);
  return shape;
}

inline Dims all_but_channels(const Tensor& batch) {
  Dims axes = 0;
  for (int64_t axis = 2; axis < batch.dim(); ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace tarry::python
