#pragma once

#include "inspection/peak_report.h"
#include "runtime/device.h"
#include "runtime/device_error.h"

namespace tarry::engine {

/// Throws `error` again. For a GPU or a dry device, further lines then say what is alive at the
/// peak of the step that did not fit.
[[noreturn]] inline void report_shortage(const runtime::OutOfMemory& error, runtime::Device& device,
                                         const graph::Graph& graph, const proto::Origin& origin,
                                         const proto::Executable& executable) {
  if (device.card() == nullptr) throw error;
  const int64_t allocated = device.allocator().stats().allocated;
  throw runtime::OutOfMemory(std::string(error.what()) + "\n" +
                             inspection::peak_report(graph, origin, executable, allocated));
}

}  // namespace tarry::engine
