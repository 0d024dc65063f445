#pragma once

#include <cstdint>
#include <functional>

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/python_stub.h>

#include "graph/error.h"

// All that the bridge asks of Python.

namespace tarry::python {

/// Runs what may cut or wait: without the GIL, open to Ctrl-C, and as the user's `call` at their
/// line of Python. It throws PyTorch's errors.
void waiting(const char* call, const std::function<void()>& action, bool is_read = true);

/// Throws what PyTorch would for an error of Tarry's.
[[noreturn]] void raise(const Error& error);
/// How many errors about earlier work this thread has raised. One is reported only once, so whoever
/// catches it must not try again as if nothing had happened.
int64_t device_errors_raised();

/// `handler(name, overload, args, kwargs)` serves every call that is not lowered.
void set_unlowered_handler(PyObject* handler);
void call_unlowered(const c10::OperatorHandle& op, torch::jit::Stack* stack);

}  // namespace tarry::python
