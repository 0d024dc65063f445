#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

#include "lazy/recording/session.h"
#include "support/settings.h"
#include "tarry/device.h"

// Each device has one session. It is made on first use and never destroyed, so that a tensor in a
// static may outlive it all.

namespace tarry::lazy {

void refuse_after_fork();

/// As the environment was on first use.
const Settings& settings();

/// Throws if the device cannot be used.
Session& session_of(Device device);

/// Calls `action` on each session that exists. If it throws on some, the first error follows the
/// last call.
void for_each_session(const std::function<void(Session&)>& action);

/// The calls of mark_step(), which belong to no one device.
std::atomic<int64_t>& mark_steps();

}  // namespace tarry::lazy
