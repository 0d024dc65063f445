#pragma once

#include "executable/executable.pb.h"
#include "graph/graph.h"

namespace tarry::cache {

/// Throws unless the executable takes and gives what the graph does, and its steps name only
/// buffers, scalars, kernels and collectives that it has. Its machine code is taken on trust.
void validate(const proto::Executable& executable, const graph::Graph& graph);

}  // namespace tarry::cache
