#pragma once

#include <vector>

#include "graph/graph.h"
#include "lowering/sections/split.h"

namespace tarry::lowering {

/// If `graph` is a step of a decoder, its sections: those that change with the length of the text,
/// and those that are the same for every token. Otherwise none.
std::vector<Section> sections_of_decoding(const graph::Graph& graph);

}  // namespace tarry::lowering
