#pragma once

#include <functional>
#include <vector>

#include <gtest/gtest.h>

#include "engine/backends.h"
#include "graph/graph.h"
#include "lowering/compiler.h"
#include "runtime/device.h"
#include "tarry/tensor.h"
#include "tests/oracle/interpreter.h"

namespace tarry::test {

/// A recording, taken off the session with all that it needs to run anywhere.
struct CapturedStep {
  graph::Graph graph;
  std::vector<oracle::Value> inputs;
  std::vector<graph::Word> scalars;

  /// What `record` leaves pending. Nothing runs, and the tensors go back to their last values.
  static CapturedStep of(const std::function<std::vector<Tensor>()>& record);

  std::vector<oracle::Value> run(runtime::Device& device, proto::Executable executable) const;
  std::vector<oracle::Value> run(runtime::Device& device, lowering::Compiler& compiler,
                                 const lowering::Options& options) const {
    return run(device, compiler.compile(graph, options));
  }
  testing::AssertionResult agrees_with_interpreter(const std::vector<oracle::Value>& outputs) const;
};

}  // namespace tarry::test
