#pragma once

#include <memory>

#include "runtime/cpu/gemm/contraction.h"
#include "runtime/cpu/microkernel_library.h"
#include "runtime/cpu/thread_pool.h"

namespace tarry::runtime::cpu {

/// A matmul or a convolution that is planned for one shape. The order of its sums depends on that
/// shape and on the processor, and never on the number of threads.
class Plan {
 public:
  virtual ~Plan() = default;

  virtual int64_t workspace_bytes() const = 0;
  /// The workspace is aligned to a cache line.
  virtual void run(const Tensors& tensors, std::byte* workspace, ThreadPool& pool) const = 0;
};

/// In scalar operations, as a kernel's is counted.
int64_t cost_of(const Contraction& contraction);

/// In the way that is likely to be the fastest.
std::unique_ptr<Plan> plan_gemm(MicrokernelLibrary& library, const Contraction& contraction,
                                int threads);

/// For any contraction.
std::unique_ptr<Plan> plan_in_tiles(MicrokernelLibrary& library, const Contraction& contraction,
                                    int threads);
/// Null unless one operand has few lines, and the other's are runs.
std::unique_ptr<Plan> plan_in_dots(MicrokernelLibrary& library, const Contraction& contraction,
                                   int threads);

}  // namespace tarry::runtime::cpu
