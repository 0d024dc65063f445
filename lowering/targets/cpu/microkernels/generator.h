#pragma once

#include <memory>
#include <optional>

#include "executable/microkernels.h"
#include "executable/target.h"

namespace tarry::lowering::cpu {

/// `unit` is the target's own by default. Wider vectors than it has take several registers each.
std::shared_ptr<microkernels::Generator> make_microkernel_generator(
    const Target& target, const std::optional<microkernels::VectorUnit>& unit = std::nullopt);

}  // namespace tarry::lowering::cpu
