#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <cuda.h>

#include "tests/simulator/control.h"
#include "tests/simulator/violation_error.h"

namespace simulator {

/// What tests observe and arrange: counts, failures to come, and violations.
struct Ledger {
  struct Failure {
    /// Empty for any function.
    std::string function;
    int status = 0;
    uint64_t calls_left = 0;
  };

  Counters counters;
  std::vector<Failure> failures;
  bool refuses_epilogues = false;
  MatmulRefusals matmul_refusals;
  std::vector<Violation> violations;
  /// The status of the first violation that has not been taken.
  CUresult sticky_status = CUDA_SUCCESS;

  /// Counts a call, and returns the status that it must fail with, if any.
  std::optional<int> count_call(std::string_view function);
  /// Prints a violation and keeps it.
  void record(const ViolationError& error);
};

}  // namespace simulator
