// Computes on the host the ops of a tape that only move, select, compare or convert elements.
#pragma once

#include <span>

#include "graph/graph.h"
#include "lazy/recording/known_values.h"

namespace tarry::lazy {

bool host_can_evaluate(const graph::Graph& tape, graph::NodeId node);

Elements evaluate_on_host(const graph::Graph& tape, graph::NodeId node,
                          std::span<const Elements> operands);

}  // namespace tarry::lazy
