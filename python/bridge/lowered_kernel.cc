// A call goes to the CPU only if its lowering declines it with `require`. So a case that is merely
// missing still runs, while a fault in a lowering is not hidden.

#include "python/bridge/lowered_kernel.h"

#include <ATen/MemoryOverlap.h>
#include <c10/core/DefaultDtype.h>

#include "python/bridge/arguments.h"
#include "python/bridge/device.h"
#include "python/bridge/eager_checks.h"
#include "python/bridge/generator.h"
#include "python/bridge/interpreter.h"
#include "python/bridge/restriding.h"
#include "python/bridge/storage.h"
#include "runtime/device_error.h"

namespace tarry::python {
namespace {

void require_fit(const at::Tensor& target, const Tensor& value) {
  require(target.device().type() == kDeviceType && is_computable(target) &&
          c10::canCast(scalar_type_of(value.dtype()), target.scalar_type()) &&
          at::has_internal_overlap(target) != at::MemOverlap::Yes);
}

void require_fit_in_place(const at::Tensor& target, const Tensor& value) {
  require_fit(target, value);
  require(std::ranges::equal(target.sizes(), lazy::impl(value).layout.sizes));
}

/// Whether some tensor of the first list shares its storage with another among the arguments.
bool has_shared_target(c10::ArrayRef<c10::IValue> values) {
  std::vector<const c10::StorageImpl*> storages;
  for (const c10::IValue& value : values) {
    for (const c10::IValue& each :
         value.isTensorList() ? value.toListRef() : c10::ArrayRef(value)) {
      if (each.isTensor()) storages.push_back(each.toTensor().storage().unsafeGetStorageImpl());
    }
  }
  std::ranges::sort(storages);
  return std::ranges::any_of(values[0].toListRef(), [&](const c10::IValue& target) {
    return std::ranges::equal_range(storages, target.toTensor().storage().unsafeGetStorageImpl())
               .size() > 1;
  });
}

bool has_float_tensor(c10::ArrayRef<c10::IValue> values, std::optional<size_t> element) {
  return std::ranges::any_of(values, [&](const c10::IValue& value) {
    const c10::IValue& each = element && value.isTensorList() ? value.toListRef()[*element] : value;
    return each.isTensor() && each.toTensor().defined() && each.toTensor().is_floating_point() &&
           !each.toTensor().unsafeGetTensorImpl()->is_wrapped_number();
  });
}

c10::IntArrayRef sizes_of(const Tensor& value) {
  const Dims& sizes = lazy::impl(value).layout.sizes;
  return {sizes.begin(), sizes.size()};
}

}  // namespace

LoweredKernel::LoweredKernel(const Lowering& lowering, const c10::OperatorHandle& op,
                             bool is_made_for_out, bool is_elementwise)
    : op_(op),
      call_(lowering.call),
      arguments_(op.schema().arguments().size()),
      outs_(out_count(op.schema())),
      shown_(is_made_for_out ? arguments_ : arguments_ - outs_),
      in_place_(is_in_place(op.schema())),
      foreach_(op.schema().name().starts_with(kForeach)),
      pointwise_(foreach_ || op.hasTag(at::Tag::pointwise)),
      converts_out_(pointwise_ || lowering.traits.only_moves),
      draws_(op.hasTag(at::Tag::nondeterministic_seeded)),
      may_read_(lowering.traits.may_read || op.hasTag(at::Tag::dynamic_output_shape)),
      returns_(!op.schema().returns().empty()),
      stride_rule_(op),
      is_elementwise_(is_elementwise) {}

void LoweredKernel::operator()(const c10::OperatorHandle&, c10::DispatchKeySet,
                               torch::jit::Stack* stack) const {
  Returned returned = call(torch::jit::last(*stack, arguments_));
  torch::jit::drop(*stack, in_place_ && returns_ && outs_ == 0 ? arguments_ - 1 : arguments_);
  std::ranges::move(returned, std::back_inserter(*stack));
}

LoweredKernel::Returned LoweredKernel::call(Values values) const {
  if (is_elementwise_) check_elementwise(op_, values, outs_);
  if (in_place_ || outs_ > 0) check_overlap(op_, values, is_elementwise_);
  Returned returned;
  bool is_declined = false;
  std::optional<Error> failure;
  const auto attempt = [&] {
    try {
      lower(values, returned);
    } catch (const Unsupported&) {
      is_declined = true;
    } catch (const runtime::DeviceError& error) {
      raise(error);
    } catch (const Error& error) {
      failure = error;
    }
  };
  may_read_ ? waiting("a mask's count", attempt) : attempt();
  if (is_declined) {
    torch::jit::Stack stack = values.vec();
    call_unlowered(op_, &stack);
    returned.clear();
    if (!in_place_ || outs_ > 0) std::ranges::move(stack, std::back_inserter(returned));
  } else if (failure) {
    // The call fails in any case. If it is a mistake, users expect PyTorch's own error for it.
    check_on_cpu(op_, values);
    raise(*failure);
  }
  return returned;
}

void LoweredKernel::lower(Values values, Returned& returned) const {
  const OnCurrentStream on_stream;
  std::optional<Drawing> drawing;
  if (draws_) {
    const auto* given = std::ranges::find_if(values, &c10::IValue::isGenerator);
    drawing.emplace(given != values.end() && given->toGenerator().defined() ? given->toGenerator()
                                                                            : default_generator());
  }
  if (foreach_) return lower_each(values, returned);

  Results results;
  compute(values.slice(0, shown_), std::nullopt, results);
  if (outs_ > 0) return write_outs(values, results, returned);
  if (in_place_ && returns_) {
    const at::Tensor& target = values[0].toTensor();
    require_fit_in_place(target, std::get<Tensor>(results[0]));
    return overwrite(target, std::get<Tensor>(results[0]));
  }
  for (auto& result : results) {
    Tensor* tensor = std::get_if<Tensor>(&result);
    if (tensor == nullptr) {
      returned.emplace_back(std::get<int64_t>(result));
    } else if (!tensor->defined()) {
      returned.emplace_back(at::Tensor());
    } else {
      returned.emplace_back(
          new_result({.arguments = values, .position = returned.size()}, std::move(*tensor)));
    }
  }
}

void LoweredKernel::compute(Values values, std::optional<size_t> element, Results& results) const {
  BoxedArguments arguments(values, element);
  call_(arguments, results);
  // An op that makes floats of integers, such as sqrt, gives float32 in Tarry and the default dtype
  // in PyTorch. If those differ, the op is recorded again on operands of the default dtype.
  const c10::ScalarType real = c10::get_default_dtype_as_scalartype();
  if (real == at::kFloat || !pointwise_ || std::get<Tensor>(results.back()).dtype() != kFloat32 ||
      has_float_tensor(values, element))
    return;
  results.pop_back();
  arguments.read_whole_numbers_as(*dtype_of(real));
  call_(arguments, results);
}

at::Tensor LoweredKernel::new_result(ResultOfCall result, Tensor value) const {
  result.sizes = sizes_of(value);
  const Strides strides = stride_rule_(result);
  return to_torch(std::move(value), strides);
}

void LoweredKernel::write_outs(Values values, const Results& results, Returned& returned) const {
  const Values inputs = values.slice(0, arguments_ - outs_);
  const Values outs = values.slice(inputs.size());
  for (size_t i = 0; i < outs.size(); ++i) {
    const auto& value = std::get<Tensor>(results[i]);
    require_fit(outs[i].toTensor(), value);
    // PyTorch computes a reduction in the dtype of its `out`, which converting the result would not
    // match.
    require(converts_out_ || outs[i].toTensor().scalar_type() == scalar_type_of(value.dtype()));
  }
  for (size_t i = 0; i < outs.size(); ++i) {
    const auto& value = std::get<Tensor>(results[i]);
    resize_out(outs[i].toTensor(), stride_rule_,
               {.arguments = inputs, .position = i, .sizes = sizes_of(value)});
    overwrite(outs[i].toTensor(), value);
    returned.push_back(outs[i]);
  }
}

void LoweredKernel::lower_each(Values values, Returned& returned) const {
  const Values targets = values[0].toListRef();
  require(!targets.empty());
  Results results;
  for (size_t i = 0; i < targets.size(); ++i) compute(values, i, results);
  if (!in_place_) {
    c10::List<at::Tensor> list;
    for (size_t i = 0; i < targets.size(); ++i)
      list.push_back(
          new_result({.arguments = values, .element = i}, std::move(std::get<Tensor>(results[i]))));
    returned.emplace_back(std::move(list));
    return;
  }
  for (size_t i = 0; i < targets.size(); ++i)
    require_fit_in_place(targets[i].toTensor(), std::get<Tensor>(results[i]));
  const bool sees_earlier_writes = has_shared_target(values);
  for (const c10::IValue& value : values.slice(1)) {
    for (size_t i = 0; sees_earlier_writes && value.isTensorList() && i < targets.size(); ++i)
      at::assert_no_partial_overlap(targets[i].toTensor(), value.toListRef()[i].toTensor());
  }
  // For an operator on lists, PyTorch expects the kernel to bump the version counters.
  for (const c10::IValue& target : targets) target.toTensor().unsafeGetTensorImpl()->bump_version();
  for (size_t i = 0; i < targets.size(); ++i) {
    if (sees_earlier_writes) compute(values, i, results);
    overwrite(targets[i].toTensor(),
              std::get<Tensor>(sees_earlier_writes ? results.back() : results[i]));
  }
}

}  // namespace tarry::python
