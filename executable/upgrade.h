#pragma once

#include <cstdint>

#include "executable/executable.pb.h"

namespace tarry {

inline constexpr uint32_t kExecutableFormatVersion = 6;

/// Brings an executable of an earlier version to this one, and leaves any other as it is.
void upgrade(proto::Executable& executable);

}  // namespace tarry
