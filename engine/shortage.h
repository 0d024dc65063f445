#pragma once

#include "inspection/peak_report.h"
#include "runtime/device.h"
#include "runtime/device_error.h"

namespace tarry::engine {

/// Throws `error` again, with further lines that say what the step needs and what is then alive.
[[noreturn]] inline void report_shortage(const runtime::OutOfMemory& error, runtime::Device& device,
                                         const graph::Graph& graph, const proto::Origin& origin,
                                         const proto::Executable& executable,
                                         int64_t workspace = 0) {
  const int64_t allocated = device.allocator().stats().allocated;
  throw runtime::OutOfMemory(
      std::string(error.what()) + "\n" +
      inspection::peak_report(graph, origin, executable, allocated, workspace));
}

}  // namespace tarry::engine
