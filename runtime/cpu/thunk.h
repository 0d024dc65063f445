#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/cpu/microkernel_library.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/thunks.h"

namespace tarry::runtime::cpu {

/// A library call that is prepared for the CPU. It runs on one thread at a time.
class Thunk {
 public:
  virtual ~Thunk() = default;

  virtual int64_t workspace_bytes() const = 0;
  /// In scalar operations, as a kernel's is counted.
  virtual int64_t cost() const = 0;

  /// The workspace is aligned to a cache line.
  virtual void run(Addresses tensors, std::byte* workspace, ThreadPool& pool) const = 0;
};

struct ThunkContext {
  int threads = 1;
  MicrokernelLibrary& microkernels;
};

using ThunkKind = runtime::ThunkKind<Thunk, ThunkContext>;

/// In order of preference.
std::span<const ThunkKind* const> thunk_table();

}  // namespace tarry::runtime::cpu
