#pragma once

#include "tarry/error.h"

namespace tarry::runtime {

/// It is about the device, the values on it or work that was recorded earlier, and not about the
/// shapes, dtypes and options of the call that throws.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// The device or the host had no room for a tensor, a step or a read.
class OutOfMemory : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// A tensor holds a value that its op refuses, such as a divisor of zero.
class DataError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// The same, where PyTorch raises an IndexError.
class IndexError : public DataError {
 public:
  using DataError::DataError;
};

}  // namespace tarry::runtime
