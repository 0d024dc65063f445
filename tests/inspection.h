#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include <gtest/gtest.h>

#include "engine/backends.h"
#include "lazy/recording/tensor_impl.h"
#include "tarry/tarry.h"
#include "tests/session.h"

// What tests look at behind the public interface.

namespace tarry::test {

/// Where the tensor's last ready value lies.
inline const std::byte* address_of(const Tensor& tensor) {
  return lazy::impl(tensor).storage->buffer->data();
}

inline engine::Counts counts() {
  return session().engine().with_counts([](const auto& all) { return all; });
}
inline runtime::Allocator& allocator() { return session().device().allocator(); }

/// Gives the session the engine of a new process, but with the kernels that tests have compiled.
inline void restart_engine(engine::Setup setup) {
  static const auto kernels = std::make_shared<lowering::KernelCache>();
  setup.kernels = kernels;
  const engine::Counts so_far = counts();
  engine::Engine* engine = &session().engine();
  std::destroy_at(engine);
  std::construct_at(engine, session().device(), session().place().str(), std::move(setup));
  engine->with_counts([&](engine::Counts& counts) { counts = so_far; });
}

/// Also empties the cache of executables, and leaves the one on disk out.
inline void set_donation(bool donate) { restart_engine({.options = {.donate = donate}}); }

/// What a cut would compile now.
inline graph::Graph recorded_graph() {
  lazy::Flattened step;
  session().lock()->recording().flatten(step);
  return step.graph;
}

inline proto::Executable plan_of_recording() {
  return lowering::Compiler(engine::backend_for(session().device().target()))
      .compile(recorded_graph(), {});
}

/// Makes every input ready, and starts the counts and the peak from here.
inline void start_counting() {
  synchronize();
  metrics::clear();
  reset_peak_memory_stats();
}

inline std::vector<float> floats(const Tensor& tensor) { return tensor.to_vector<float>(); }

/// Gives each test a cold cache of executables, donation, and the same random numbers.
class FreshSession : public testing::Test {
 protected:
  FreshSession() {
    set_donation(true);
    manual_seed(0);
    start_counting();
  }
};

}  // namespace tarry::test
