#pragma once

#include <string>
#include <utility>

#include "tarry/error.h"

namespace tarry::runtime {

/// It is about the device, or work that was recorded earlier, and not about the arguments of the
/// call that throws.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// The device or the host had no room for a tensor, a step or a read.
class OutOfMemory : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

class IndexFault : public DeviceError {
 public:
  IndexFault(const std::string& message, std::string caller)
      : DeviceError(message), caller_(std::move(caller)) {}

  /// The user's op that was given the index.
  const std::string& caller() const { return caller_; }

 private:
  std::string caller_;
};

}  // namespace tarry::runtime
