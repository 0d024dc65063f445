#pragma once

#include <cstdint>
#include <functional>

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/python_stub.h>

#include "tarry/error.h"

// All that the bridge asks of Python.

namespace tarry::python {

/// Runs what may cut or wait: without the GIL, open to Ctrl-C, and as the user's `call` at their
/// line of Python. It throws PyTorch's errors.
void waiting(const char* call, const std::function<void()>& action, bool is_read = true);

/// Throws what PyTorch would for an error of Tarry's.
[[noreturn]] void raise(const Error& error);

/// Both are called as `handler(name, overload, args, kwargs)`, by the two functions below. The
/// first returns the result, and whether it came from a decomposition.
void set_handlers(PyObject* unlowered, PyObject* check);
/// Serves a call that has no lowering, or whose lowering declined it.
void call_unlowered(const c10::OperatorHandle& op, torch::jit::Stack* stack);
/// Throws PyTorch's own error if its CPU kernel refuses these arguments. It changes none of them.
void check_on_cpu(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments);

}  // namespace tarry::python
