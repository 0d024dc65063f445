#pragma once

#include "lazy/recording/sessions.h"
#include "tarry/devices.h"

namespace tarry::test {

inline lazy::Session& session() { return lazy::session_of(current_device()); }

}  // namespace tarry::test
