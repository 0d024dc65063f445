#pragma once

#include <optional>

#include "lazy/recording/thread_modes.h"

namespace tarry::python {

/// Gives PyTorch the device's allocator, guard and hooks. It starts nothing.
void register_device();

/// While it lives, what this thread records goes to PyTorch's current stream.
class OnCurrentStream {
 public:
  OnCurrentStream();

 private:
  std::optional<lazy::ModeScope> scope_;
};

}  // namespace tarry::python
