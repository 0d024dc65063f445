#pragma once

#include <chrono>
#include <memory>

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "runtime/collectives/transport.h"

namespace tarry::python {

/// `gloo` has the same time-out, and must outlive every call. It is not owned, since letting go of
/// it takes the GIL.
std::unique_ptr<runtime::Transport> transport_by(c10d::Backend& gloo,
                                                 c10::intrusive_ptr<c10d::Store> store,
                                                 std::chrono::milliseconds timeout);

}  // namespace tarry::python
