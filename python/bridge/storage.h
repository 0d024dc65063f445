#pragma once

#include <array>
#include <atomic>
#include <optional>

#include <ATen/core/Tensor.h>

#include "tarry/tensor.h"

// A PyTorch tensor on this device is a plain TensorImpl, and its *storage* holds the lazy value. So
// views, `.data`, `set_` and tied weights are PyTorch's own business.

namespace tarry::python {

inline constexpr c10::DeviceType kDeviceType = c10::DeviceType::PrivateUse1;
inline constexpr c10::DispatchKey kDispatchKey = c10::DispatchKey::PrivateUse1;

/// The process's one device. Its index is the local rank, as a rank's GPU has in PyTorch.
c10::Device torch_device();
/// The ranks on this machine. Each index below it stands for torch_device(), so that code which
/// names device 0 runs on every rank.
c10::DeviceIndex torch_device_count();

/// What a storage holds.
struct Cell {
  /// All of its elements, in any shape and in the dtype that it was last used as. Undefined until
  /// it is first used, so `empty` records nothing.
  Tensor elements;
  /// The era in which it was made, or zero once it is known to be no draft. See drafts.h.
  std::atomic<uint64_t> era;
};

/// A new cell, under an address that is unique and leads nowhere.
c10::DataPtr new_cell(size_t bytes);
Cell& cell_of(const c10::DataPtr& data);
inline Cell& cell_of(const at::Tensor& tensor) { return cell_of(tensor.storage().data_ptr()); }
/// Null unless it is a dense tensor whose storage is on this device.
Cell* find_cell(const at::Tensor& tensor);

/// By Dtype.
inline constexpr std::array kScalarTypes = {at::kBool,     at::kLong,  at::kFloat, at::kByte,
                                            at::kChar,     at::kShort, at::kInt,   at::kHalf,
                                            at::kBFloat16, at::kDouble};

inline c10::ScalarType scalar_type_of(Dtype dtype) {
  return kScalarTypes[static_cast<size_t>(dtype)];
}

inline std::optional<Dtype> dtype_of(c10::ScalarType type) {
  static constexpr auto kByScalarType = [] {
    std::array<std::optional<Dtype>, c10::NumScalarTypes> table;
    for (size_t i = 0; i < kScalarTypes.size(); ++i)
      table[static_cast<size_t>(kScalarTypes[i])] = static_cast<Dtype>(i);
    return table;
  }();
  return kByScalarType[static_cast<size_t>(type)];
}

/// Whether lazy_view() can take it. Any other tensor is only ever moved as bytes.
inline bool is_computable(const at::Tensor& tensor) {
  return tensor.layout() == c10::kStrided && dtype_of(tensor.scalar_type()) &&
         std::cmp_less_equal(tensor.dim(), Dims::kMaxRank) && !tensor.is_neg();
}
/// Whether its elements are those of its storage, each once, in any order.
bool covers_storage(const at::Tensor& tensor);

/// How many elements of its storage lie from its first to its last. It must not be empty.
int64_t reach_of(const at::Tensor& tensor);

/// The same elements, so that a write to either shows in both. Throws an Error unless computable.
Tensor lazy_view(const at::Tensor& tensor);
/// A new contiguous tensor of the same value.
at::Tensor to_torch(Tensor value);
/// `value` broadcasts, and is converted.
void overwrite(const at::Tensor& target, const Tensor& value);

}  // namespace tarry::python
