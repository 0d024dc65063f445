#pragma once

#include <mutex>

#include <ATen/core/Generator.h>

#include "lazy/recording/generator.h"

namespace tarry::python {

const at::Generator& default_generator();
at::Generator new_generator();

/// While it lives, this thread's random ops draw from a generator of this device, and move it on.
class Drawing {
 public:
  explicit Drawing(at::Generator generator);
  ~Drawing();
  Drawing(const Drawing&) = delete;
  Drawing& operator=(const Drawing&) = delete;

 private:
  at::Generator generator_;
  std::scoped_lock<std::mutex> lock_;
  lazy::ReplayedRandomness randomness_;
};

}  // namespace tarry::python
