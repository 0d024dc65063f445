#pragma once

#include <cstdint>
#include <span>

#include "tests/simulator/cublas/algorithm.h"
#include "tests/simulator/cublas/descriptors.h"
#include "tests/simulator/memory/address_space.h"
#include "tests/simulator/memory/footprint.h"

namespace simulator::cublas {

/// Alpha or beta: a value taken from the host at the call, or an address read when the work runs.
struct Scale {
  double value = 0;
  uint64_t address = 0;
};

/// One call of cublasLtMatmul, with copies of its descriptors.
struct Matmul {
  Problem problem;
  Operands operands;
  Scale alpha;
  Scale beta;
  /// The part of the workspace that the algorithm uses. It is left poisoned.
  uint64_t scratch_bytes = 0;
  /// Whether A and B are rounded to TensorFloat-32 as they are read.
  bool uses_tf32 = false;
  int device = 0;

  Footprint run(AddressSpace& memory) const;
};

}  // namespace simulator::cublas
