#pragma once

#include "graph/graph.h"
#include "runtime/executable.pb.h"

namespace tarry::runtime::cache {

/// Throws unless the executable takes and gives what the graph does, and its steps name only
/// buffers, scalars, kernels and collectives that it has. Its machine code is taken on trust.
void check_executable(const proto::Executable& executable, const graph::Graph& graph);

}  // namespace tarry::runtime::cache
