#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "graph/collective.h"

namespace tarry::runtime {

/// A collective on some memory.
struct Call {
  graph::Collective form;
  Dtype dtype = kUInt8;
  /// Of the whole buffer.
  int64_t count = 0;
  std::byte* data = nullptr;

  int64_t bytes() const { return count * graph::info(dtype).bytes; }
};

/// An engine that carries the host's memory between ranks. One thread uses it at a time.
class Transport {
 public:
  Transport(int rank, int size, std::chrono::milliseconds timeout)
      : rank(rank), size(size), timeout(timeout) {}
  virtual ~Transport() = default;

  /// Returns once it is done. It throws if that takes longer than the time-out, and is then not
  /// called again. It never has to reduce 16-bit numbers.
  virtual void run(const Call& call) = 0;

  const int rank;
  const int size;
  const std::chrono::milliseconds timeout;
};

}  // namespace tarry::runtime
