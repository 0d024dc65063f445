#pragma once

#include <cstddef>
#include <memory>

#include "graph/convolution.h"
#include "runtime/cpu/thread_pool.h"

namespace tarry::runtime::cpu {

/// A float32 convolution, planned for one shape. It runs on one thread at a time.
class Convolver {
 public:
  /// In the way that is likely to be the fastest.
  static std::unique_ptr<Convolver> plan(int threads, const graph::Convolution& form);

  virtual ~Convolver() = default;

  virtual int64_t workspace_bytes() const = 0;
  virtual bool wakes_openmp() const = 0;
  /// The workspace is aligned to a cache line.
  void run(const float* first, const float* second, float* result, std::byte* workspace,
           ThreadPool& pool) const;

 protected:
  Convolver(int threads, const graph::Convolution& form) : threads_(threads), form_(form) {}

  /// Of the weight, be it an operand or the result. If so, multiplying by padding has done no harm.
  bool is_finite(const float* weight, ThreadPool& pool) const;

  int threads_;
  graph::Convolution form_;

 private:
  /// Returns false if the result may have an infinity or a NaN that the definition's has not.
  virtual bool convolve(const float* first, const float* second, float* result,
                        std::byte* workspace, ThreadPool& pool) const = 0;
};

}  // namespace tarry::runtime::cpu
