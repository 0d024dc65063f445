#pragma once

#include "executable/entry.h"
#include "inspection/words.h"

namespace tarry::inspection {

/// One line of a listing.
Json describe(const cache::Listed& listed);
/// All that is known of an entry. The text and the page are made from this.
Json describe(const cache::Listed& listed, const cache::Entry& entry);

}  // namespace tarry::inspection
