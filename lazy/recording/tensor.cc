#include "tarry/tensor.h"

#include "lazy/recording/axes.h"
#include "lazy/recording/session.h"
#include "lazy/recording/tensor_impl.h"

namespace tarry {

using lazy::impl;

Dtype Tensor::dtype() const { return impl(*this, "dtype").dtype(); }
Device Tensor::device() const { return impl(*this, "device").session().place(); }
Dims Tensor::sizes() const { return impl(*this, "sizes").layout.sizes; }
Dims Tensor::strides() const { return impl(*this, "strides").layout.strides; }
int64_t Tensor::dim() const { return std::ssize(impl(*this, "dim").layout.sizes); }
int64_t Tensor::numel() const { return impl(*this, "numel").layout.numel(); }
bool Tensor::is_contiguous() const { return impl(*this, "is_contiguous").layout.is_contiguous(); }

int64_t Tensor::size(int64_t dim) const { return lazy::size_along("size", *this, dim); }

}  // namespace tarry
