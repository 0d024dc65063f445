#pragma once

#include <string>
#include <vector>

#include "inspection/words.h"

// What a memory limit has changed in a plan.

namespace tarry::inspection {

/// The footprint before and after, the work that was added, and an object for each distinct piece
/// of that work.
Json recomputation_of(const proto::Origin& origin, const proto::Executable& executable);

/// That in one sentence.
std::string recomputation_text(const Json& recomputation);
/// The table of its pieces, with its headings first.
std::vector<Row> recomputation_rows(const Json& recomputation);

}  // namespace tarry::inspection
