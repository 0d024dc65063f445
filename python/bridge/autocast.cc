// `torch.autocast`, by PyTorch's own lists for a CUDA device.

#include <ATen/autocast_mode.h>

#include "python/bridge/registration.h"
#include "python/bridge/storage.h"

namespace tarry::python {
namespace {

enum class Policy : uint8_t { Lower, Float, Widest };

template <Policy policy>
void cast_and_call(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastPrivateUse1);
  const std::span arguments = std::span(*stack).last(op.schema().arguments().size());
  c10::ScalarType dtype =
      policy == Policy::Float ? at::kFloat : at::autocast::get_autocast_dtype(kDeviceType);
  for (const c10::IValue& argument : arguments) {
    if (policy == Policy::Widest && argument.isTensor())
      dtype = at::autocast::prioritize(dtype, argument.toTensor(), kDeviceType);
  }
  for (c10::IValue& argument : arguments) {
    if (argument.isTensor())
      argument = at::autocast::cached_cast(dtype, argument.toTensor(), kDeviceType);
    if (argument.isTensorList())
      argument =
          at::autocast::cached_cast(dtype, at::TensorList(argument.toTensorVector()), kDeviceType);
  }
  op.callBoxed(stack);
}

template <Policy policy>
void add(torch::Library& aten, std::string name) {
  if (name.ends_with('.')) name.pop_back();
  aten.impl(name.c_str(), torch::CppFunction::makeFromBoxedFunction<cast_and_call<policy>>());
}

}  // namespace

void register_autocast(torch::Library& aten) {
#define TARRY_LOWER(op, ...) add<Policy::Lower>(aten, #op "." #__VA_ARGS__);
#define TARRY_FLOAT(op, ...) add<Policy::Float>(aten, #op "." #__VA_ARGS__);
#define TARRY_WIDEST(op, ...) add<Policy::Widest>(aten, #op "." #__VA_ARGS__);
  AT_FORALL_LOWER_PRECISION_FP(TARRY_LOWER)
  AT_FORALL_FP32(TARRY_FLOAT)
  AT_FORALL_FP32_SET_OPT_DTYPE(TARRY_FLOAT)
  AT_FORALL_PROMOTE(TARRY_WIDEST)
#undef TARRY_LOWER
#undef TARRY_FLOAT
#undef TARRY_WIDEST
}

}  // namespace tarry::python
