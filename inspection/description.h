#pragma once

#include <optional>

#include "executable/card.h"
#include "executable/entry.h"
#include "inspection/words.h"
#include "tarry/metrics.h"

namespace tarry::inspection {

/// One line of a listing.
Json describe(const cache::Listed& listed);
/// All that is known of an entry. The text and the page are made from this. With a card, it
/// also has the model of the entry's time there.
Json describe(const cache::Listed& listed, const cache::Entry& entry,
              const std::optional<Card>& card = std::nullopt);

/// As Python's `metrics.estimate()` gives it.
Json describe(const metrics::Estimate& estimate);

}  // namespace tarry::inspection
