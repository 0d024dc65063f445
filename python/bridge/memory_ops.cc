#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/split_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/strides.h>

#include "lazy/recording/tensor_impl.h"
#include "python/bridge/complex.h"
#include "python/bridge/device.h"
#include "python/bridge/drafts.h"
#include "python/bridge/interpreter.h"
#include "python/bridge/registration.h"
#include "python/bridge/storage.h"
#include "python/bridge/transactions.h"
#include "python/bridge/transfers.h"

namespace tarry::python {
namespace {

using c10::IntArrayRef;

void check_options(std::optional<c10::Layout> layout, std::optional<c10::Device> device,
                   std::optional<bool> pinned) {
  TORCH_CHECK_NOT_IMPLEMENTED(layout.value_or(c10::kStrided) == c10::kStrided,
                              "tarry: there are only strided tensors on this device");
  TORCH_CHECK(!pinned.value_or(false), "Only dense CPU tensors can be pinned");
  const c10::DeviceGuard exists(device.value_or(torch_device()));
}

at::Tensor empty(IntArrayRef sizes, std::optional<c10::ScalarType> dtype,
                 std::optional<c10::Layout> layout, std::optional<c10::Device> device,
                 std::optional<bool> pinned, std::optional<c10::MemoryFormat> format) {
  check_options(layout, device, pinned);
  return at::detail::empty_generic(sizes, c10::GetAllocator(kDeviceType),
                                   c10::DispatchKeySet(kDispatchKey), c10::dtype_or_default(dtype),
                                   format);
}

at::Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides,
                         std::optional<c10::ScalarType> dtype, std::optional<c10::Layout> layout,
                         std::optional<c10::Device> device, std::optional<bool> pinned) {
  check_options(layout, device, pinned);
  return at::detail::empty_strided_generic(sizes, strides, c10::GetAllocator(kDeviceType),
                                           c10::DispatchKeySet(kDispatchKey),
                                           c10::dtype_or_default(dtype));
}

void grow_storage_to_fit(const at::Tensor& tensor, size_t bytes) {
  if (bytes > tensor.storage().nbytes())
    at::detail::getPrivateUse1Hooks().resizePrivateUse1Bytes(tensor.storage(), bytes);
}

const at::Tensor& resize(const at::Tensor& tensor, IntArrayRef sizes,
                         std::optional<c10::MemoryFormat> format) {
  if (tensor.sizes() != sizes) {
    at::detail::check_size_nonnegative(sizes);
    if (c10::multiply_integers(sizes) > 0)
      grow_storage_to_fit(tensor, at::detail::computeStorageNbytesContiguous(
                                      sizes, tensor.itemsize(), tensor.storage_offset()));
    tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  }
  if (format) tensor.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  return tensor;  // NOLINT(bugprone-return-const-ref-from-parameter): it is the schema's.
}

at::Tensor& set_storage(at::Tensor& tensor, c10::Storage storage, int64_t offset, IntArrayRef sizes,
                        IntArrayRef given_strides) {
  before_rebinding(tensor);
  at::native::checkSetStorage(tensor, std::move(storage), offset, sizes, given_strides);
  const c10::DimVector dense = c10::contiguous_strides(sizes);
  const IntArrayRef strides =
      given_strides.size() == sizes.size() ? given_strides : IntArrayRef(dense);
  TORCH_CHECK(std::ranges::all_of(strides, [](int64_t stride) { return stride >= 0; }),
              "set_: a stride is negative: ", strides);
  grow_storage_to_fit(tensor,
                      at::detail::computeStorageNbytes(sizes, strides, tensor.itemsize(), offset));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
  return tensor;
}

at::Tensor& set_empty(at::Tensor& tensor) {
  return tensor.set_(empty({0}, tensor.scalar_type(), {}, {}, {}, {}));
}

void copy_on_device(const at::Tensor& source, const at::Tensor& target) {
  // A storage is copied as bytes, whatever it holds. That need not read it.
  const auto is_whole = [](const at::Tensor& tensor) {
    return covers_storage(tensor) && tensor.is_contiguous() && !tensor.is_conj() &&
           !tensor.is_neg();
  };
  const Tensor& from = cell_of(source).elements;
  Tensor& to = cell_of(target).elements;
  if (from.defined() && !to.defined() && source.dtype() == target.dtype() &&
      source.sizes() == target.sizes() && is_whole(source) && is_whole(target)) {
    to = from.clone();
  } else if (is_computable(source) && is_computable(target)) {
    overwrite(target, lazy_view(source));
  } else if (!copy_by_parts(source, target)) {
    copy_from_host(target, to_host(source, "copy_()"));
  }
}

at::Tensor copy_from(const at::Tensor& source, const at::Tensor& target, bool non_blocking) try {
  TORCH_CHECK(at::is_expandable_to(source.sizes(), target.sizes()), "output with shape ",
              target.sizes(), " doesn't match the broadcast shape ",
              at::infer_size(source.sizes(), target.sizes()));
  at::assert_no_internal_overlap(target);
  at::assert_no_partial_overlap(target, source);
  const OnCurrentStream on_stream;
  if (target.device().type() != kDeviceType) return target.copy_(to_host(source, "cpu()"));
  source.device().type() == kDeviceType ? copy_on_device(source, target)
                                        : copy_from_host(target, source.cpu(), non_blocking);
  return target;
} catch (const Error& error) {
  raise(error);
}

c10::Scalar item(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.numel() > 0, "_local_scalar_dense: Empty tensor not supported");
  return first_element(tensor);
}

/// PyTorch's own kernel for a view. A write through the view may be one that the user asked for.
template <auto kernel, typename... Parameters>
at::Tensor viewing(const at::Tensor& base, Parameters... parameters) {
  note_if_seen(base);
  return kernel(base, parameters...);
}

/// PyTorch's own makes four trips through the dispatcher for each piece.
std::vector<at::Tensor> split(const at::Tensor& x, int64_t length, int64_t dim) {
  if (x.dim() == 0 || x.numel() == 0 || length <= 0) return at::native::split(x, length, dim);
  note_if_seen(x);
  const int64_t axis = c10::maybe_wrap_dim(dim, x.dim());
  c10::DimVector sizes(x.sizes());
  std::vector<at::Tensor> pieces;
  pieces.reserve((x.size(axis) - 1) / length + 1);
  for (int64_t start = 0; start < x.size(axis); start += sizes[axis]) {
    sizes[axis] = std::min(length, x.size(axis) - start);
    pieces.push_back(at::native::as_strided_tensorimpl(
        x, sizes, x.strides(), x.storage_offset() + start * x.stride(axis)));
  }
  return pieces;
}

/// These touch no element, or do so only through other operators. So the CPU's kernels serve.
void as_on_the_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  op.callBoxedForDispatchKey(c10::DispatchKey::CPU, *stack);
}

/// Otherwise `module.to()` makes new parameters, and unties those that were one. PyTorch asks this
/// before each `a.data = b`, and tells the device of that in no other way.
bool shares_shallow_copies(const at::Tensor& a, const at::Tensor& b) {
  before_rebinding(a);
  const auto is_plain = [](const at::Tensor& x) {
    return x.layout() == c10::kStrided && !x.is_quantized() && !x.is_nested() &&
           !x.key_set().has(c10::DispatchKey::Python) &&
           (x.is_cpu() || x.device().type() == c10::kCUDA || x.device().type() == kDeviceType);
  };
  return (is_plain(a) && is_plain(b)) ||
         a.unsafeGetTensorImpl()->has_compatible_shallow_copy_type(b.key_set());
}

}  // namespace

void register_memory_ops(torch::Library& aten) {
  aten.impl("empty.memory_format", TORCH_FN(empty));
  aten.impl("empty_strided", empty_strided);
  aten.impl("resize_", resize);
  aten.impl("set_", set_empty);
  aten.impl("set_.source_Storage_storage_offset", set_storage);
  aten.impl("_copy_from", copy_from);
  aten.impl("_local_scalar_dense", item);
  aten.impl("_has_compatible_shallow_copy_type", shares_shallow_copies);
  aten.impl("record_stream", [](at::Tensor&, c10::Stream) {});
  aten.impl("split.Tensor", split);
  aten.impl("alias", viewing<at::native::alias>);
  aten.impl(
      "as_strided",
      viewing<at::native::as_strided_tensorimpl, IntArrayRef, IntArrayRef, std::optional<int64_t>>);
  aten.impl("view", viewing<at::native::view, IntArrayRef>);
  aten.impl("_reshape_alias", viewing<at::native::_reshape_alias, IntArrayRef, IntArrayRef>);
  for (const char* name : {"roll", "unfold", "view_as_real", "view_as_complex", "is_set_to",
                           "set_.source_Storage", "set_.source_Tensor"}) {
    aten.impl(name, torch::CppFunction::makeFromBoxedFunction<as_on_the_cpu>());
  }
}

}  // namespace tarry::python
