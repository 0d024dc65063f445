#pragma once

#include <memory>
#include <span>

#include "executable/executable.pb.h"
#include "graph/graph.h"
#include "lowering/sections/split.h"

namespace tarry::lowering {

/// The executable of `whole`, from one for each of its sections. It runs them in turn.
proto::Executable join(const graph::Graph& whole, std::span<const Section> sections,
                       std::span<const std::shared_ptr<const proto::Executable>> executables);

}  // namespace tarry::lowering
