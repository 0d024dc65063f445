#pragma once

#include <stdexcept>

#include "tarry/export.h"

namespace tarry {

/// Every failure that Tarry reports. The message gives the op, the rule and the values received.
class TARRY_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace tarry
