#pragma once

#include <mutex>

#include <ATen/core/Generator.h>

#include "lazy/recording/generator.h"

namespace tarry::python {

const at::Generator& default_generator();
at::Generator new_generator();

/// The state of the default generator, which is then moved past so many draws.
lazy::RandomState take_draws(uint64_t count);

/// While it lives, this thread has another default generator, and may draw from no third one.
class SubstituteGenerator {
 public:
  explicit SubstituteGenerator(lazy::RandomState state);
  ~SubstituteGenerator();
  SubstituteGenerator(const SubstituteGenerator&) = delete;
  SubstituteGenerator& operator=(const SubstituteGenerator&) = delete;

  lazy::RandomState state() const;

 private:
  at::Generator generator_;
  const at::Generator* outer_;
};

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
