#pragma once

#include "executable/microkernels.h"
#include "runtime/cpu/thread_pool.h"

namespace tarry::benchmarks {

/// The FLOP/s of a loop that does nothing but multiply and add in registers, over a few
/// milliseconds, with the instructions that the unit has for `dtype`. It must have at least AVX2's.
double peak_flops(const microkernels::VectorUnit& unit, Dtype dtype, runtime::cpu::ThreadPool& pool,
                  int threads);

}  // namespace tarry::benchmarks
