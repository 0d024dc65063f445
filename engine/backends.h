#pragma once

// The one place that chooses between the kinds of device. A kind has two halves: a back end in
// lowering/targets/, and a device with its thunks in runtime/.

#include <memory>
#include <optional>
#include <string>

#include "executable/card.h"
#include "lowering/backend.h"
#include "runtime/device.h"
#include "support/settings.h"
#include "tarry/device.h"

namespace tarry::engine {

/// No device of that target has to be present.
std::shared_ptr<const lowering::Backend> backend_for(const Target& target);
/// The same for one that is, which also avoids the calls that its libraries decline.
std::shared_ptr<const lowering::Backend> backend_of(const runtime::Device& device);

/// This machine's processor for "cpu", or a GPU such as "sm_90".
Target target_named(const std::string& name);

/// What to model that target's time from: the settings' dry card if it is one, or else the nearest
/// built-in card. Nothing for a CPU.
std::optional<Card> card_for(const Target& target, const Settings& settings);

/// Throws if it cannot be used.
std::unique_ptr<runtime::Device> open_device(Device device, const Settings& settings);
/// The target is this machine's processor, or one whose instructions it has.
std::unique_ptr<runtime::Device> open_cpu(int threads, const Target& target);

/// The one that the settings name, or else a GPU if one can be used, or else the CPU.
Device default_device(const Settings& settings);

}  // namespace tarry::engine
