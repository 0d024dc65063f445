#pragma once

#include <string>

#include "graph/export.h"
#include "inspection/format.h"

namespace tarry {

/// The devices, the libraries' versions, the cache's place, and what is missing.
TARRY_API std::string system_info(Format format = Format::Text);

}  // namespace tarry
