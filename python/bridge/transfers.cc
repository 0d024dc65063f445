#include "python/bridge/transfers.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/zeros.h>

#include "lazy/ops/transfer.h"
#include "lazy/recording/storage_state.h"
#include "python/bridge/complex.h"
#include "python/bridge/interpreter.h"
#include "python/bridge/pinned_memory.h"
#include "python/bridge/storage.h"
#include "tarry/creation.h"

namespace tarry::python {
namespace {

void read(const Tensor& elements, int64_t offset, std::span<std::byte> to, const char* call) {
  waiting(call, [&] { lazy::read_storage(elements, offset, to, call); });
}

/// So many bytes of the elements from `offset` on, with zeros past their end.
at::Tensor download(const Tensor& elements, int64_t offset, int64_t count, const char* call) {
  const int64_t held =
      elements.defined()
          ? std::clamp<int64_t>(lazy::impl(elements).type().bytes() - offset, 0, count)
          : 0;
  at::Tensor bytes = held == count ? at::empty({count}, at::kByte) : at::zeros({count}, at::kByte);
  if (held == 0) return bytes;
  read(elements, offset, {static_cast<std::byte*>(bytes.data_ptr()), static_cast<size_t>(held)},
       call);
  return bytes;
}

Tensor upload(const at::Tensor& dense, const graph::Type& type) {
  return detail::upload(dense.const_data_ptr(), type.numel(), type.dtype, type.sizes);
}

graph::Type type_of(const at::Tensor& computable) {
  return {.dtype = *dtype_of(computable.scalar_type()),
          .sizes = std::span(computable.sizes().data(), computable.dim())};
}

/// The device reads a dense, pinned source in place, so the host copies nothing.
Tensor uploaded_without_blocking(const at::Tensor& source) {
  const auto block = pinned_block(source.storage().data());
  if (!block || !source.is_contiguous()) return uploaded(source);
  return lazy::upload_pinned(type_of(source),
                             static_cast<const std::byte*>(source.const_data_ptr()), block);
}

/// `bytes`, seen as `like` sees its own storage from `first` on.
at::Tensor seen_as(const at::Tensor& bytes, const at::Tensor& like, int64_t first) {
  at::Tensor view =
      at::empty({0}, like.scalar_type())
          .set_(bytes.storage(), like.storage_offset() - first, like.sizes(), like.strides());
  view._set_conj(like.is_conj());
  view._set_neg(like.is_neg());
  return view;
}

}  // namespace

at::Tensor to_host(const at::Tensor& tensor, const char* call) {
  if (tensor.numel() == 0) return at::empty(tensor.sizes(), tensor.scalar_type());
  const int64_t reach = reach_of(tensor);
  const auto width = static_cast<int64_t>(tensor.itemsize());
  TORCH_CHECK(
      std::cmp_less_equal((tensor.storage_offset() + reach) * width, tensor.storage().nbytes()),
      "tarry: the tensor reaches past the end of its storage");
  return seen_as(
      download(cell_of(tensor).elements, tensor.storage_offset() * width, reach * width, call),
      tensor, tensor.storage_offset());
}

c10::Scalar first_element(const at::Tensor& tensor) {
  const Tensor& elements = cell_of(tensor).elements;
  if (!is_computable(tensor) || !elements.defined() ||
      elements.dtype() != dtype_of(tensor.scalar_type()) ||
      tensor.storage_offset() >= elements.numel())
    return to_host(tensor.as_strided({}, {}), "item()").item();

  const graph::DtypeInfo& dtype = graph::info(elements.dtype());
  alignas(graph::Word) std::array<std::byte, sizeof(graph::Word)> bytes{};
  read(elements, tensor.storage_offset() * dtype.bytes, std::span(bytes).first(dtype.bytes),
       "item()");
  const graph::Word word = dtype.load(bytes.data());
  if (dtype.dtype == kBool) return word != 0;
  return graph::is_float(dtype.dtype) ? c10::Scalar(std::bit_cast<double>(word))
                                      : c10::Scalar(word);
}

Tensor uploaded(const at::Tensor& source) {
  if (!is_computable(source))
    fail("a tensor of {} is not computed on this device", c10::toString(source.scalar_type()));
  return upload(source.contiguous(), type_of(source));
}

void copy_from_host(const at::Tensor& target, const at::Tensor& source, bool non_blocking) {
  if (target.is_complex()) {
    const at::Tensor numbers = at::empty(source.sizes(), target.scalar_type());
    numbers._set_conj(target.is_conj());
    numbers._set_neg(target.is_neg());
    return copy_from_host(stored_numbers(target), stored_numbers(numbers.copy_(source)));
  }
  const bool computable = is_computable(target);
  if (computable && (!covers_storage(target) || target.numel() == 0)) {
    return overwrite(target,
                     uploaded(at::empty(source.sizes(), target.scalar_type()).copy_(source)));
  }
  // The whole storage is replaced, which compiles nothing.
  Cell& cell = cell_of(target);
  // It may be a buffer of a scripted module, which Python never holds.
  cell.era.store(0, std::memory_order_relaxed);
  Tensor& elements = cell.elements;
  const auto replace = [&](const Tensor& uploaded) {
    elements = elements.defined() ? lazy::as_replacement(uploaded) : uploaded;
  };
  if (computable && target.is_contiguous() && source.dtype() == target.dtype() &&
      source.sizes() == target.sizes() && is_computable(source)) {
    return replace(non_blocking ? uploaded_without_blocking(source) : uploaded(source));
  }
  const auto count = static_cast<int64_t>(target.storage().nbytes());
  const at::Tensor bytes =
      download(covers_storage(target) ? Tensor() : elements, 0, count, "copy_()");
  seen_as(bytes, target, 0).copy_(source);
  replace(upload(bytes, computable ? graph::Type{.dtype = *dtype_of(target.scalar_type()),
                                                 .sizes = target.numel()}
                                   : graph::Type{.dtype = kUInt8, .sizes = count}));
}

}  // namespace tarry::python
