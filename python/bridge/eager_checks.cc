#include "python/bridge/eager_checks.h"

#include <mutex>
#include <unordered_set>

#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/ones.h>
#include <c10/util/hash.h>

#include "graph/dtype_table.h"
#include "lazy/ops/fitting.h"
#include "python/bridge/arguments.h"
#include "python/bridge/interpreter.h"
#include "python/bridge/storage.h"

namespace tarry::python {
namespace {

using at::MemOverlapStatus;
using Values = c10::ArrayRef<c10::IValue>;

/// The kinds of call that the CPU has taken. A kind is a hash of all that its verdict depends on.
class AcceptedCalls {
 public:
  /// `check` throws if the call is refused. It may take the GIL, so it runs without the lock.
  void check_once(size_t kind, const auto& check) {
    if (const std::scoped_lock lock(mutex_); kinds_.contains(kind)) return;
    check();
    const std::scoped_lock lock(mutex_);
    kinds_.insert(kind);
  }

 private:
  std::mutex mutex_;
  std::unordered_set<size_t> kinds_;
};

/// PyTorch's `get_hash` gives the same for many lists of small integers.
size_t hash_of(auto... parts) {
  size_t hash = 0;
  ((hash = c10::twang_mix64(hash + static_cast<size_t>(parts))), ...);
  return hash;
}

size_t address_of(const c10::OperatorHandle& op) { return std::bit_cast<size_t>(&op.schema()); }

Values entries_of(const c10::IValue& value) {
  return value.isList() ? value.toListRef() : Values(value);
}

bool is_on_device(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().key_set().has(kDispatchKey);
}

/// Calls `use` with each tensor on the device, in lists too.
void for_each_tensor(Values values, const auto& use) {
  for (const c10::IValue& value : values) {
    for (const c10::IValue& each : entries_of(value)) {
      if (is_on_device(each)) use(each.toTensor());
    }
  }
}

/// A real number, also one that PyTorch has wrapped in a tensor.
std::optional<Scalar> number_of(const c10::IValue& value) {
  if (value.isDouble()) return value.toDouble();
  if (value.isInt()) return value.toInt();
  if (value.isBool()) return value.toBool();
  if (!value.isTensor() || !value.toTensor().unsafeGetTensorImpl()->is_wrapped_number())
    return std::nullopt;
  return number_of(unwrapped(value.toTensor()));
}

/// Every tensor has the same floating-point dtype, which holds every number. Nearly every call of a
/// training step is like that, and a lowering itself finds what else may be wrong with it.
bool is_ordinary(Values values) {
  std::optional<Dtype> shared;
  for (const c10::IValue& value : values) {
    for (const c10::IValue& each : entries_of(value)) {
      if (is_on_device(each)) {
        const std::optional<Dtype> dtype = dtype_of(each.toTensor().scalar_type());
        if (!dtype || !graph::is_float(*dtype) || shared.value_or(*dtype) != dtype) return false;
        shared = dtype;
      } else if (const std::optional<Scalar> number = number_of(each)) {
        if (number->dtype() == kBool || !shared || !lazy::fits(*number, *shared)) return false;
      } else if (each.isTensor()) {
        return false;
      }
    }
  }
  return true;
}

/// All that a kernel asks of an argument before it takes or refuses it.
size_t kind_of(const c10::IValue& value) {
  if (const std::optional<Scalar> number = number_of(value)) {
    const auto real = number->to<double>();
    unsigned holders = 0;
    for (const graph::DtypeInfo& row : graph::kDtypes)
      holders = 2 * holders + (lazy::fits(*number, row.dtype) ? 1 : 0);
    return hash_of(number->dtype(), holders, real < 0, real > 0);
  }
  if (value.isString()) return std::hash<std::string_view>()(value.toStringView());
  if (!value.isTensor() || !value.toTensor().defined()) return 0;
  return hash_of(value.toTensor().scalar_type(), value.toTensor().dim() == 0);
}

/// In the place of each tensor, ones on the CPU: a vector of that length, unless it has no axes.
c10::IValue stand_in(const c10::IValue& value, int64_t length) {
  if (value.isTensorList()) {
    c10::List<at::Tensor> list;
    for (const c10::IValue& each : value.toListRef())
      list.push_back(stand_in(each, length).toTensor());
    return list;
  }
  if (!value.isTensor() || !value.toTensor().defined() || number_of(value)) return value;
  const at::Tensor& tensor = value.toTensor();
  return at::ones(tensor.dim() == 0 ? c10::IntArrayRef() : c10::IntArrayRef(length),
                  tensor.scalar_type());
}

/// An elementwise kernel may write over an operand, but not over part of one, nor resize one.
bool is_safe_elementwise(const at::Tensor& target, const at::Tensor& other, Values values) {
  const MemOverlapStatus status = at::get_overlap_status(target, other);
  bool keeps_size = true;
  if (status == MemOverlapStatus::Full) {
    for_each_tensor(values, [&](const at::Tensor& each) {
      keeps_size &= at::is_expandable_to(each.sizes(), target.sizes());
    });
  }
  return status != MemOverlapStatus::Partial && keeps_size;
}

/// The sizes of a call's tensors, and how each overlaps `target`.
size_t kind_of_overlap(const at::Tensor& target, Values values) {
  size_t kind = 0;
  for_each_tensor(values, [&](const at::Tensor& each) {
    kind = hash_of(kind, each.dim(), at::has_internal_overlap(each),
                   at::get_overlap_status(target, each));
    for (const int64_t size : each.sizes()) kind = hash_of(kind, size);
  });
  return kind;
}

}  // namespace

void check_overlap(const c10::OperatorHandle& op, Values values, bool is_elementwise) {
  static AcceptedCalls& accepted = *new AcceptedCalls();
  for (size_t i = 0; i < values.size(); ++i) {
    const c10::Argument& argument = op.schema().arguments()[i];
    if (argument.alias_info() == nullptr || !argument.alias_info()->isWrite() ||
        !is_on_device(values[i]))
      continue;
    const at::Tensor& target = values[i].toTensor();
    bool is_in_doubt = argument.is_out() && at::has_internal_overlap(target) == at::MemOverlap::Yes;
    const auto compare = [&](const at::Tensor& other) {
      if (!target.is_alias_of(other)) return;
      const MemOverlapStatus status = at::get_overlap_status(target, other);
      // An `out` that is apart from an operand may still grow into it.
      is_in_doubt |= is_elementwise ? !is_safe_elementwise(target, other, values)
                                    : argument.is_out() || status == MemOverlapStatus::Partial ||
                                          status == MemOverlapStatus::Full;
    };
    for_each_tensor(values.slice(0, i), compare);
    for_each_tensor(values.slice(i + 1), compare);
    if (is_in_doubt)
      accepted.check_once(hash_of(address_of(op), kind_of_overlap(target, values)),
                          [&] { check_on_cpu(op, values); });
  }
}

void check_elementwise(const c10::OperatorHandle& op, Values values, size_t outs) {
  if (outs == 0 && is_ordinary(values)) return;
  static AcceptedCalls& accepted = *new AcceptedCalls();
  // PyTorch checks less for one element than for two, and less again for none.
  bool has_empty = false;
  bool has_several = false;
  bool runs_on_cpu = false;
  for_each_tensor(values.slice(0, values.size() - outs), [&](const at::Tensor& each) {
    has_empty |= each.numel() == 0;
    has_several |= each.numel() > 1;
    runs_on_cpu |= !dtype_of(each.scalar_type());
  });
  if (runs_on_cpu) return;
  const int64_t length = has_empty ? 0 : has_several ? 2 : 1;
  size_t kind = hash_of(address_of(op), length);
  for (const c10::IValue& value : values) {
    for (const c10::IValue& each : entries_of(value)) kind = hash_of(kind, kind_of(each));
  }
  accepted.check_once(kind, [&] {
    torch::jit::Stack stack;
    for (size_t i = 0; i < values.size(); ++i) {
      stack.push_back(stand_in(values[i], length));
      // An `out` that has elements would be resized with a warning.
      if (i >= values.size() - outs) stack[i].toTensor().resize_({0});
    }
    op.callBoxed(stack);
  });
}

}  // namespace tarry::python
