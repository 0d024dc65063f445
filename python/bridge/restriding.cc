#include "python/bridge/restriding.h"

#include <ATen/EmptyTensor.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/max_pool1d_native.h>
#include <c10/util/strides.h>

#include "lazy/recording/tensor_impl.h"
#include "python/bridge/lowered_kernel.h"
#include "python/bridge/registration.h"
#include "python/bridge/storage.h"

namespace tarry::python {
namespace {

at::Tensor blank(c10::IntArrayRef sizes, c10::IntArrayRef strides, c10::ScalarType dtype) {
  return at::detail::empty_strided_generic(sizes, strides, c10::GetAllocator(kDeviceType),
                                           c10::DispatchKeySet(kDispatchKey), dtype);
}

/// Its storage stays as it is, so its elements change places.
void set_strides(const at::Tensor& tensor, c10::IntArrayRef strides) {
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(c10::DimVector(tensor.sizes()), strides);
}

/// PyTorch composes this of a 2-D pooling, which keeps channels last. But where no gradient is
/// needed, the CPU has a kernel of its own, whose result is contiguous.
at::Tensor max_pool1d(const at::Tensor& x, c10::IntArrayRef window, c10::IntArrayRef stride,
                      c10::IntArrayRef padding, c10::IntArrayRef dilation, bool rounds_up) {
  const at::Tensor y = at::native::max_pool1d(x, window, stride, padding, dilation, rounds_up);
  return y.requires_grad() ? y : y.contiguous();
}

}  // namespace

void register_restrided_composites(torch::Library& aten) { aten.impl("max_pool1d", max_pool1d); }

at::Tensor to_torch(Tensor value, const Strides& strides) {
  if (!strides) return to_torch(std::move(value));
  const Dims& sizes = lazy::impl(value).layout.sizes;
  at::Tensor result = blank({sizes.begin(), sizes.size()}, *strides, scalar_type_of(value.dtype()));
  overwrite(result, value);
  return result;
}

void resize_out(const at::Tensor& out, const StrideRule& rule, const ResultOfCall& result) {
  if (out.sizes() == result.sizes) return;
  const Strides strides = rule(result);
  at::native::resize_output(out, result.sizes);
  if (strides) set_strides(out, *strides);
}

Restrider::Restrider(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments)
    : op_(op), inputs_(arguments.slice(0, arguments.size() - out_count(op.schema()))) {
  for (const c10::IValue& out : arguments.slice(inputs_.size()))
    sizes_of_outs_.emplace_back(out.isTensor() ? out.toTensor().sizes() : c10::IntArrayRef());
}

void Restrider::correct(std::span<c10::IValue> results) const {
  const StrideRule rule(op_);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].isTensor() || !results[i].toTensor().defined() ||
        results[i].toTensor().is_sparse())
      continue;
    const at::Tensor result = results[i].toTensor();
    const bool is_new = op_.schema().returns()[i].alias_info() == nullptr;
    const bool is_resized =
        i < sizes_of_outs_.size() && result.sizes() != c10::IntArrayRef(sizes_of_outs_[i]);
    if (result.device().type() != kDeviceType || !(is_new || is_resized)) continue;

    const c10::DimVector strides =
        rule({.arguments = inputs_, .position = i, .sizes = result.sizes()})
            .value_or(c10::contiguous_strides(result.sizes()));
    const bool has_strides = result.strides() == c10::IntArrayRef(strides);
    if (is_new && !(has_strides && covers_storage(result))) {
      results[i] = blank(result.sizes(), strides, result.scalar_type()).copy_(result);
    } else if (is_resized && !has_strides) {
      const at::Tensor value = result.clone();
      set_strides(result, strides);
      result.copy_(value);
    }
  }
}

}  // namespace tarry::python
