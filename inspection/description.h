#pragma once

#include "inspection/words.h"
#include "runtime/cache/disk_cache.h"

namespace tarry::inspection {

/// One line of a listing.
Json describe(const runtime::cache::Listed& listed);
/// All that is known of an entry. The text and the page are made from this.
Json describe(const runtime::cache::File& file, const runtime::cache::Entry& entry);

}  // namespace tarry::inspection
