#pragma once

#include <optional>

#include "lazy/recording/recording.h"

namespace tarry::lazy {

/// The value of a pending bool of one element, if the host can work it out in little time from
/// integers that it uploaded or counted. A model asks such questions of its mask and its positions
/// in every step, and each would otherwise wait for the GPU to finish the step before.
std::optional<bool> answer_on_host(Recording& recording, const Storage& storage);

}  // namespace tarry::lazy
