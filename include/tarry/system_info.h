#pragma once

#include <string>

#include "tarry/export.h"
#include "tarry/format.h"

namespace tarry {

/// The devices, the libraries' versions, the cache's place, and what is missing.
TARRY_API std::string system_info(Format format = Format::Text);

}  // namespace tarry
