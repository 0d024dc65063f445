#pragma once

#include "runtime/thunks.h"

namespace tarry::runtime::cpu {

/// Runs a call of graph/routine.h, on dense tensors. A front end sets it to the LAPACK and the FFT
/// that its process already holds, which are tuned for the processor and add nothing to a package.
/// It reports what is wrong with the values in `info`, and does not throw for that.
inline void (*run_routine)(const graph::Call& call, Addresses tensors) = nullptr;

}  // namespace tarry::runtime::cpu
