#pragma once

#include <memory>

#include "executable/card.h"
#include "runtime/device.h"

namespace tarry::runtime::dry {

/// A device that takes that card's executables and counts their memory, but allocates and runs
/// nothing.
std::unique_ptr<Device> make_device(Card card);

}  // namespace tarry::runtime::dry
