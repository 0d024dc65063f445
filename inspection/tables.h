#pragma once

#include <string>
#include <vector>

#include "inspection/words.h"

// The tables of the text and of the page, from the JSON of description.h.

namespace tarry::inspection {

/// The columns of a listing, with their headings first.
std::vector<Row> listing_rows(const Json& entries);

/// A part of an entry's description.
struct Section {
  std::string title;
  /// With their headings first. It may have no others.
  std::vector<Row> rows;
};

std::vector<Row> overview_rows(const Json& entry);
std::vector<Section> sections_of(const Json& entry);

}  // namespace tarry::inspection
