#pragma once

#include <source_location>

#include "tarry/device.h"
#include "tarry/devices.h"
#include "tarry/export.h"
#include "tarry/modes.h"

namespace tarry {

/// A recording and a queue of its own, on one device. Any stream may use any tensor of that device:
/// one that is pending on another stream is cut there, and the waits are put in for you.
class TARRY_API Stream {
 public:
  /// The next of the device's 31 side streams, in turn.
  explicit Stream(Device device = current_device());

  Device device() const { return device_; }
  /// Cuts it, and waits for it.
  void synchronize(std::source_location where = std::source_location::current()) const;

  friend bool operator==(const Stream&, const Stream&) = default;

 private:
  friend class StreamGuard;
  friend TARRY_API Stream default_stream(Device device);
  friend TARRY_API Stream current_stream(Device device);

  Stream(Device device, int number) : device_(device), number_(number) {}

  Device device_;
  int number_;
};

TARRY_API Stream default_stream(Device device = current_device());
TARRY_API Stream current_stream(Device device = current_device());

/// While it lives, this thread's ops on the stream's device go to the stream, and so do their
/// gradients, whenever backward() is called.
class TARRY_API StreamGuard : detail::ModeGuard {
 public:
  explicit StreamGuard(const Stream& stream);
};

}  // namespace tarry
