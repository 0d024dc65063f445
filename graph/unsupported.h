#pragma once

#include "tarry/error.h"

namespace tarry {

/// The call is beyond what Tarry computes, and need not be a mistake. The PyTorch device serves
/// such a call in another way.
class Unsupported : public Error {
 public:
  using Error::Error;
};

}  // namespace tarry
