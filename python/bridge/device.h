#pragma once

#include <optional>

#include "lazy/recording/op_lines.h"
#include "lazy/recording/thread_modes.h"

namespace tarry::python {

/// Gives PyTorch the device's allocator, guard and hooks. It starts nothing.
void register_device();

/// While it lives, what this thread records goes to PyTorch's current stream. A dry device also
/// notes its line of Python.
class OnCurrentStream {
 public:
  OnCurrentStream();

 private:
  std::optional<lazy::ModeScope> scope_;
  std::optional<lazy::OpLineScope> line_;
};

}  // namespace tarry::python
