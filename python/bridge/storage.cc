#include "python/bridge/storage.h"

#include <atomic>
#include <limits>
#include <vector>

#include "lazy/ops/transfer.h"
#include "lazy/recording/primitives.h"
#include "lazy/recording/sessions.h"
#include "lazy/recording/storage_state.h"
#include "python/bridge/drafts.h"
#include "python/bridge/interpreter.h"
#include "support/settings.h"
#include "tarry/creation.h"

namespace tarry::python {
namespace {

using lazy::TensorImpl;

static_assert(kScalarTypes.size() == graph::kDtypes.size());

/// It is read at first use and not at import, so a spawned worker may set its own LOCAL_RANK.
const Launch& launch() {
  static const Launch read = [] {
    const Launch given = Launch::from_environment();
    constexpr int kMaxRanks = std::numeric_limits<c10::DeviceIndex>::max();
    if (given.local_rank >= kMaxRanks || given.local_ranks > kMaxRanks)
      fail("tarry: PyTorch numbers at most {} devices, and this is local rank {} of {}", kMaxRanks,
           given.local_rank, given.local_ranks);
    return given;
  }();
  return read;
}

void delete_cell(void* cell) {
  std::destroy_at(static_cast<Cell*>(cell));
  lazy::Recycler::deallocate(cell, sizeof(Cell));
}

Dims dims_of(c10::IntArrayRef values) { return std::span(values.data(), values.size()); }

bool has_layout(const at::Tensor& tensor, const graph::Layout& layout) {
  const c10::IntArrayRef sizes = tensor.sizes();
  const c10::IntArrayRef strides = tensor.strides();
  if (sizes.size() != layout.rank() || tensor.storage_offset() != layout.offset) return false;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != layout.sizes[axis] || strides[axis] != layout.strides[axis]) return false;
  }
  return true;
}

/// PyTorch does not say which axis a view was sliced along. If it could be the first, that is what
/// the view will move along.
int64_t offset_multiple(const graph::Layout& layout, int64_t storage_size) {
  if (layout.offset == 0 && layout.span().end == storage_size) return 0;
  const bool in_rows =
      layout.rank() > 1 && layout.strides[0] > 0 && layout.offset % layout.strides[0] == 0;
  return in_rows ? layout.strides[0] : 1;
}

/// The same bytes as another type, cut or padded with zeros. It goes through the host.
Tensor reinterpreted(const Tensor& elements, const graph::Type& type) {
  constexpr const char* kCall = "a view as another dtype";
  std::vector<std::byte> bytes(type.bytes());
  const std::span held =
      std::span(bytes).first(std::min(type.bytes(), lazy::impl(elements).type().bytes()));
  if (!held.empty()) waiting(kCall, [&] { lazy::read_storage(elements, 0, held, kCall); });
  return detail::upload(bytes.data(), type.numel(), type.dtype, type.sizes);
}

}  // namespace

c10::Device torch_device() {
  static const c10::Device device(kDeviceType, static_cast<c10::DeviceIndex>(launch().local_rank));
  return device;
}

c10::DeviceIndex torch_device_count() {
  return static_cast<c10::DeviceIndex>(std::max(launch().local_ranks, launch().local_rank + 1));
}

c10::DataPtr new_cell(size_t bytes) {
  // Above every address that a process can have, and apart as real blocks would be.
  static std::atomic<uintptr_t> next = uintptr_t{1} << 60;
  constexpr size_t kAlignment = 256;
  const uintptr_t address = bytes == 0
                                ? 0
                                : next.fetch_add((bytes + kAlignment) / kAlignment * kAlignment,
                                                 std::memory_order_relaxed);
  const c10::Device device = torch_device();
  return {std::bit_cast<void*>(address),
          new (lazy::Recycler::allocate(sizeof(Cell))) Cell{.era = current_era()}, delete_cell,
          device};
}

Cell& cell_of(const c10::DataPtr& data) {
  lazy::refuse_after_fork();
  Cell* cell = data.cast_context<Cell>(delete_cell);
  TORCH_CHECK(cell != nullptr, "tarry: the tensor's storage was not allocated on this device");
  return *cell;
}

Cell* find_cell(const at::Tensor& tensor) {
  if (!tensor.key_set().has(kDispatchKey) || !tensor.has_storage()) return nullptr;
  return tensor.storage().unsafeGetStorageImpl()->_mutable_data_ptr_no_checks().cast_context<Cell>(
      delete_cell);
}

bool covers_storage(const at::Tensor& tensor) {
  return tensor.storage_offset() == 0 && tensor.nbytes() == tensor.storage().nbytes() &&
         tensor.is_non_overlapping_and_dense();
}

int64_t reach_of(const at::Tensor& tensor) {
  int64_t reach = 1;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis)
    reach += (tensor.size(axis) - 1) * tensor.stride(axis);
  return reach;
}

Tensor lazy_view(const at::Tensor& tensor) {
  if (!is_computable(tensor))
    fail("a tensor of {} with {} axes is not computed on this device",
         c10::toString(tensor.scalar_type()), tensor.dim());
  const Dtype dtype = *dtype_of(tensor.scalar_type());
  Tensor& elements = cell_of(tensor).elements;
  const bool has_dtype = elements.defined() && lazy::impl(elements).dtype() == dtype;
  if (has_dtype && has_layout(tensor, lazy::impl(elements).layout)) return elements;

  const graph::Layout layout{.sizes = dims_of(tensor.sizes()),
                             .strides = dims_of(tensor.strides()),
                             .offset = tensor.storage_offset()};
  if (tensor.numel() == 0) return zeros(layout.sizes, dtype);
  if (!has_dtype) {
    const auto count = static_cast<int64_t>((tensor.storage().nbytes() + tensor.itemsize() - 1) /
                                            tensor.itemsize());
    const graph::Type type{.dtype = dtype,
                           .sizes = layout.is_reshape_of(count) ? layout.sizes : Dims(count)};
    elements = elements.defined() ? reinterpreted(elements, type)
                                  : lazy::as_uninitialized(zeros(type.sizes, dtype));
  }
  const TensorImpl& whole = lazy::impl(elements);
  if (whole.layout == layout) return elements;
  TORCH_CHECK(layout.span().end <= whole.storage->numel,
              "tarry: the tensor reaches past the end of its storage");
  return TensorImpl::wrap({.storage = whole.storage,
                           .layout = layout,
                           .offset_multiple = offset_multiple(layout, whole.storage->numel)});
}

at::Tensor to_torch(Tensor value) {
  const TensorImpl& own = lazy::impl(value);
  const bool is_unshared = TensorImpl::of(value).use_count() == 1 && own.storage.use_count() == 1 &&
                           own.layout.is_reshape_of(own.storage->numel) && !own.node;
  if (!is_unshared) value = lazy::record::copy("clone", value, own.type());
  const TensorImpl& whole = lazy::impl(value);
  if (whole.storage->version > 0) lazy::forget_drafts(value);

  const c10::ScalarType dtype = scalar_type_of(whole.dtype());
  const size_t bytes = whole.storage->numel * c10::elementSize(dtype);
  static c10::Allocator* const allocator = c10::GetAllocator(kDeviceType);
  c10::DataPtr data = new_cell(bytes);
  static_cast<Cell*>(data.get_context())->elements = std::move(value);
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      c10::make_intrusive<c10::StorageImpl>(c10::StorageImpl::use_byte_size_t(), bytes,
                                            std::move(data), allocator, /*resizable=*/true),
      c10::DispatchKeySet(kDispatchKey), c10::scalarTypeToTypeMeta(dtype));
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous(
      {whole.layout.sizes.begin(), whole.layout.rank()});
  return tensor;
}

void overwrite(const at::Tensor& target, const Tensor& value) {
  lazy::record::write("copy_", lazy_view(target), value);
  forget_drafts(target);
}

}  // namespace tarry::python
