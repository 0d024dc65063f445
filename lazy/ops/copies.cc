#include "lazy/autograd/node.h"
#include "lazy/recording/axes.h"
#include "lazy/recording/storage_state.h"
#include "tarry/functions.h"

namespace tarry {
namespace {

using lazy::impl;
namespace record = lazy::record;

Tensor copy_as(std::string_view caller, const Tensor& x, Dtype dtype) {
  return lazy::observed(caller, {x}, [&] {
    Tensor result =
        record::copy(caller, x, {.dtype = dtype, .sizes = impl(x, caller).layout.sizes});
    if (graph::is_float(dtype) && lazy::tracks(x)) {
      lazy::attach(result, {x}, [](const Tensor& g, size_t) { return g; });
    }
    return result;
  });
}

graph::Type joined_type(const std::vector<Tensor>& tensors, size_t axis) {
  graph::Type type = impl(tensors[0]).type();
  type.sizes[axis] = 0;
  for (const Tensor& tensor : tensors) {
    const Dims& sizes = impl(tensor, "cat").layout.sizes;
    if (sizes.size() != type.sizes.size() ||
        graph::with_erased(sizes, axis) != graph::with_erased(type.sizes, axis)) {
      fail("cat: the shapes differ outside axis {}: {} and {}", axis, tensors[0].sizes(), sizes);
    }
    type.sizes[axis] += sizes[axis];
    // Checked as it grows, the sum cannot wrap.
    graph::check_sizes("cat", type.sizes);
    type.dtype = graph::promote(type.dtype, tensor.dtype());
  }
  return type;
}

}  // namespace

Tensor Tensor::clone() const {
  Tensor result = copy_as("clone", *this, impl(*this, "clone").dtype());
  if (offsets_vary(*impl_->storage)) let_offsets_vary(*impl(result).storage);
  return result;
}

Tensor Tensor::contiguous() const {
  return impl(*this, "contiguous").layout.is_contiguous() ? *this : clone();
}

Tensor Tensor::to(Dtype dtype) const {
  return impl(*this, "to").dtype() == dtype ? *this : copy_as("to", *this, dtype);
}

Tensor cat(const std::vector<Tensor>& tensors, int64_t dim) {
  const std::vector<lazy::Operand> inputs(tensors.begin(), tensors.end());
  return lazy::observed("cat", inputs, [&] {
    if (tensors.empty()) fail("cat: there are no tensors");
    const size_t axis = lazy::axis_of("cat", tensors[0], dim);
    Tensor result = record::fill("cat", impl(tensors[0]).session(), lazy::Literal(0),
                                 joined_type(tensors, axis));

    std::vector<int64_t> starts = {0};
    bool tracked = false;
    for (const Tensor& tensor : tensors) {
      const int64_t start = starts.back();
      starts.push_back(start + tensor.size(dim));
      record::write("cat", result.slice(dim, start, starts.back()), tensor);
      tracked |= lazy::tracks(tensor);
    }
    lazy::forget_drafts(result);
    if (!tracked) return result;
    lazy::attach(impl(result), inputs, [dim, starts](const Tensor& g, size_t input) {
      return g.slice(dim, starts[input], starts[input + 1]);
    });
    return result;
  });
}

}  // namespace tarry
