#include "tarry/dlpack.h"

#include <bit>
#include <memory>

#include <dlpack/dlpack.h>

#include "lazy/files/dlpack_abi.h"
#include "lazy/ops/transfer.h"
#include "lazy/recording/sessions.h"
#include "lazy/recording/tensor_impl.h"

namespace tarry {
namespace {

using lazy::dlpack::kBoolCode;
using lazy::dlpack::VersionedTensor;

constexpr uintptr_t kDataAlignment = 256;

DLDataType dlpack_type(Dtype dtype) {
  uint8_t code = graph::is_float(dtype) ? kDLFloat : kDLInt;
  if (dtype == kBool) code = kBoolCode;
  if (dtype == kUInt8) code = kDLUInt;
  if (dtype == kBFloat16) code = kDLBfloat;
  return {.code = code, .bits = static_cast<uint8_t>(8 * graph::info(dtype).bytes), .lanes = 1};
}

Dtype dtype_of(DLDataType type) {
  for (const graph::DtypeInfo& row : graph::kDtypes) {
    const DLDataType own = dlpack_type(row.dtype);
    if (own.code == type.code && own.bits == type.bits && type.lanes == 1) return row.dtype;
  }
  fail("from_dlpack: there is no dtype of code {}, {} bits and {} lanes", type.code, type.bits,
       type.lanes);
}

Device device_of(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return Device::cpu();
  if (device.device_type == kDLCUDA) return Device::cuda(device.device_id);
  fail("from_dlpack: the device type {} is neither the CPU nor CUDA",
       static_cast<int>(device.device_type));
}

graph::Layout layout_of(const DLTensor& tensor) {
  if (tensor.ndim < 0 || std::cmp_greater(tensor.ndim, Dims::kMaxRank) ||
      (tensor.ndim > 0 && tensor.shape == nullptr)) {
    fail("from_dlpack: expected the sizes of 0 to {} axes, got {} axes", Dims::kMaxRank,
         tensor.ndim);
  }
  const Dims sizes = std::span<const int64_t>(tensor.shape, tensor.ndim);
  graph::check_sizes("from_dlpack", sizes);
  graph::Layout layout = graph::Layout::dense(sizes);
  for (int axis = 0; tensor.strides != nullptr && axis < tensor.ndim; ++axis) {
    if (sizes[axis] <= 1) continue;
    layout.strides[axis] = tensor.strides[axis];
    const int64_t longest = graph::kMaxElements / sizes[axis];
    if (layout.strides[axis] < -longest || layout.strides[axis] > longest)
      fail("from_dlpack: the stride {} is too long", layout.strides[axis]);
  }
  return layout;
}

/// What a lent tensor points into, in either of DLPack's forms.
template <typename Managed>
struct Loan {
  Managed managed{.dl_tensor = {.device = {.device_type = kDLCPU}}};
  graph::Layout layout;
  runtime::BufferRef buffer;
};

template <typename Managed>
Managed* lend(const Tensor& tensor, const std::source_location& where) {
  const lazy::TensorImpl& self = lazy::impl(tensor, "to_dlpack");
  if (self.session().device().capabilities().is_dry)
    fail("to_dlpack: the dry device {} has no memory to lend", tensor.device().str());
  auto loan = std::make_unique<Loan<Managed>>();
  loan->layout = self.layout;
  uintptr_t first = 0;
  if (tensor.numel() > 0) {
    loan->buffer = lazy::ready_buffer(tensor, "to_dlpack()", where);
    first = std::bit_cast<uintptr_t>(loan->buffer->data()) +
            self.layout.offset * graph::info(self.dtype()).bytes;
  }
  const auto device_type =
      static_cast<DLDeviceType>(self.session().device().capabilities().dlpack_type);
  loan->managed.dl_tensor = {
      .data = std::bit_cast<void*>(first - first % kDataAlignment),
      .device = {.device_type = device_type, .device_id = std::max(tensor.device().index(), 0)},
      .ndim = static_cast<int>(self.layout.rank()),
      .dtype = dlpack_type(self.dtype()),
      .shape = loan->layout.sizes.begin(),
      .strides = loan->layout.strides.begin(),
      .byte_offset = first % kDataAlignment};
  loan->managed.manager_ctx = loan.get();
  loan->managed.deleter = [](Managed* lent) {
    delete static_cast<Loan<Managed>*>(lent->manager_ctx);
  };
  return &loan.release()->managed;
}

struct CallDeleter {
  void operator()(auto* managed) const {
    if (managed->deleter != nullptr) managed->deleter(managed);
  }
};

Tensor copy_of(const DLTensor& theirs) {
  const Dtype wanted = dtype_of(theirs.dtype);
  // To DLPack any byte is a bool, but Tarry's own are 0 or 1.
  const Dtype dtype = wanted == kBool ? kUInt8 : wanted;
  const graph::Layout layout = layout_of(theirs);
  lazy::Session& session = lazy::session_of(device_of(theirs.device));
  const graph::Span span = layout.span();
  const bool is_dense = layout.is_contiguous();
  const Dims copied = is_dense ? layout.sizes : Dims(span.end - span.begin);
  graph::check_sizes("from_dlpack", copied);
  Tensor result = lazy::TensorImpl::blank(session, {.dtype = dtype, .sizes = copied});
  lazy::TensorImpl& own = lazy::impl(result);
  if (layout.numel() > 0) {
    if (theirs.data == nullptr) fail("from_dlpack: a tensor of shape {} has no data", layout.sizes);
    const std::byte* first = static_cast<const std::byte*>(theirs.data) + theirs.byte_offset +
                             span.begin * graph::info(dtype).bytes;
    own.storage->buffer = session.engine().with_stream(
        lazy::stream_number(session.place()),
        [&](runtime::Stream& stream) { return stream.import(first, own.storage->type.bytes()); });
  }
  if (!is_dense)
    own.layout = {.sizes = layout.sizes, .strides = layout.strides, .offset = -span.begin};
  return result.to(wanted).contiguous();
}

}  // namespace

DLManagedTensor* to_dlpack(const Tensor& tensor, std::source_location where) {
  return lend<DLManagedTensor>(tensor, where);
}

DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor, std::source_location where) {
  auto* lent = lend<VersionedTensor>(tensor, where);
  // Clones and recorded ops share the buffer, and would all see a write.
  lent->flags = VersionedTensor::kReadOnly;
  return reinterpret_cast<DLManagedTensorVersioned*>(lent);
}

Tensor from_dlpack(DLManagedTensor* source) {
  if (source == nullptr) fail("from_dlpack: the tensor is null");
  Tensor result = copy_of(source->dl_tensor);
  CallDeleter()(source);
  return result;
}

Tensor from_dlpack_versioned(DLManagedTensorVersioned* source) {
  if (source == nullptr) fail("from_dlpack: the tensor is null");
  const std::unique_ptr<VersionedTensor, CallDeleter> owned(
      reinterpret_cast<VersionedTensor*>(source));
  if (owned->major_version != VersionedTensor::kMajorVersion) {
    fail("from_dlpack: expected DLPack {}.x, got {}.{}", VersionedTensor::kMajorVersion,
         owned->major_version, owned->minor_version);
  }
  return copy_of(owned->dl_tensor);
}

}  // namespace tarry
