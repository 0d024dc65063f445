#pragma once

#include <ATen/core/Tensor.h>

#include "tarry/tensor.h"

// Between the host's tensors and the device's. Bytes move whatever their dtype.

namespace tarry::python {

/// A read, by the user's `call`. The result has the tensor's strides.
at::Tensor to_host(const at::Tensor& tensor, const char* call);
c10::Scalar first_element(const at::Tensor& tensor);

/// `source` is on the host. It broadcasts, and is converted. With `non_blocking`, a pinned source
/// may still be read after this returns, as in PyTorch.
void copy_from_host(const at::Tensor& target, const at::Tensor& source, bool non_blocking = false);

/// A new tensor with the elements of one on the host, which must be computable.
Tensor uploaded(const at::Tensor& source);

}  // namespace tarry::python
