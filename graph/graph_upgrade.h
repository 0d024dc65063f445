#pragma once

#include <span>

#include "graph/convolution.h"
#include "graph/graph.pb.h"

namespace tarry::graph {

/// The same graph in version 2. It checks only what it must to translate it.
proto::Graph upgrade_from_version_1(const proto::Graph& old);
/// The same graph in version 3.
proto::Graph upgrade_from_version_2(proto::Graph graph);

/// A convolution's attributes from the words of version 1, which executables held too.
Convolution convolution_of_version_1(std::span<const Word> words, Dtype dtype);

}  // namespace tarry::graph
