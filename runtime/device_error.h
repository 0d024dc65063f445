#pragma once

#include "graph/error.h"

namespace tarry::runtime {

/// It is about work that was recorded earlier, and not about the arguments of the call that throws.
class DeviceError : public Error {
 public:
  using Error::Error;
};

class IndexFault : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

}  // namespace tarry::runtime
