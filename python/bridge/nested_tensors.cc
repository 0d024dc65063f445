// PyTorch makes a strided nested tensor over any device's storage without asking the device. This
// one has no kernels for them, and must say so wherever that is safe.

#include <ATen/core/dispatch/Dispatcher.h>

#include "python/bridge/registration.h"

namespace tarry::python {
namespace {

constexpr c10::DispatchKey kOfCpu = c10::DispatchKey::NestedTensorCPU;

/// Autograd asks for a shape in a function that may not throw.
bool gives_shape(const c10::OperatorName& op) {
  return op.name == "aten::_nested_tensor_size" || op.name == "aten::_nested_tensor_strides" ||
         op.name == "aten::_nested_tensor_storage_offsets";
}

void as_on_the_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  op.callBoxedForDispatchKey(kOfCpu, *stack);
}

void refuse(const c10::OperatorHandle& op, torch::jit::Stack*) {
  TORCH_CHECK_NOT_IMPLEMENTED(false, op.schema().name(), ": tarry has no strided nested tensors");
}

}  // namespace

// Each operator is named, because one with no kernel would use the composite for dense tensors.
void register_nested_tensors(torch::Library& aten) {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
    if (!op || name.getNamespace() != "aten" || !op->hasKernelForDispatchKey(kOfCpu)) continue;
    aten.impl(c10::toString(name).c_str(),
              gives_shape(name) ? torch::CppFunction::makeFromBoxedFunction<as_on_the_cpu>()
                                : torch::CppFunction::makeFromBoxedFunction<refuse>());
  }
}

}  // namespace tarry::python
