#pragma once

#include <cstdint>
#include <map>

#include "tests/simulator/cudnn/operation_graph.h"
#include "tests/simulator/memory/address_space.h"
#include "tests/simulator/memory/footprint.h"

namespace simulator::cudnn {

/// One call of cudnnBackendExecute, which interprets the graph an operation at a time.
struct Execution {
  /// Takes the addresses from a variant pack, and the values that are passed from the host.
  Execution(Descriptor::Shared graph_descriptor, const Descriptor& pack, AddressSpace& memory);

  Footprint run(AddressSpace& memory) const;

  Descriptor::Shared descriptor;
  OperationGraph graph;
  /// By the tensors' identifiers.
  std::map<int64_t, uint64_t> addresses;
  std::map<int64_t, float> host_values;
  uint64_t workspace = 0;
  /// Whether a convolution's operands are rounded to TensorFloat-32 as they are read.
  bool uses_tf32 = false;
  int device = 0;
};

}  // namespace simulator::cudnn
