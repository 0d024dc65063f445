#pragma once

#include <cstdint>

#include "executable/footprint.h"

namespace tarry::lowering {

struct Options {
  bool donate = true;
  /// A step whose footprint is more than this is planned for `budget_within()` it.
  int64_t room = kBoundlessRoom;
};

}  // namespace tarry::lowering
