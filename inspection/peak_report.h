#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "inspection/words.h"

// What is alive at a step's peak: all of its inputs and new outputs, and the temporaries of the
// moment at which its arena is fullest.

namespace tarry::inspection {

/// An object for each group of like values, the most bytes first.
Json alive_at_peak(const graph::Graph& graph, const proto::Origin& origin,
                   const proto::Executable& executable);

/// The table of the largest of those groups, with its headings first.
std::vector<Row> alive_rows(const Json& alive);

/// Why a step does not fit even in its smallest plan, on a device whose tensors hold `allocated`
/// bytes.
std::string peak_report(const graph::Graph& graph, const proto::Origin& origin,
                        const proto::Executable& executable, int64_t allocated, int64_t workspace);

}  // namespace tarry::inspection
