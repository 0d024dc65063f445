#pragma once

// cuDNN, through its C++ front end. Only plan.cc includes that, since it is slow to compile.

#include <cstdint>
#include <memory>
#include <string>

#include <cuda.h>

#include "graph/call.h"
#include "runtime/thunks.h"

struct cudnnContext;

namespace tarry::runtime::cuda::cudnn {

/// Such as 91900 for 9.19.0. Zero if there is no library, or one that is too old.
int64_t version();

/// A handle serves one thread at a time, on the GPU whose context was current as it was made.
using Handle = cudnnContext*;
Handle make_handle();
void destroy_handle(Handle handle);

/// The GPU that a plan is for.
struct Gpu {
  /// 90 for sm_90.
  int capability = 0;
  /// Null for one that is only described.
  Handle handle = nullptr;
  /// That description, in cuDNN's JSON.
  std::string properties;
};

/// How cuDNN runs one call. The calls are those that descriptions.h gives.
class Plan {
 public:
  /// Asks the heuristics for engines whose results are exact enough and repeat bit for bit, and
  /// compiles nothing. Null if there is none, and then `reason` says why.
  static std::unique_ptr<Plan> find(const graph::Call& call, const Gpu& gpu, std::string& reason);
  /// A plan that is built already. Null if the library does not take it back.
  static std::unique_ptr<Plan> deserialize(const std::string& bytes, const Gpu& gpu);

  virtual ~Plan() = default;

  /// Compiles the best engine that will compile. False if none does.
  virtual bool build(std::string& reason) = 0;

  // These need it to be built.
  virtual int64_t workspace_bytes() const = 0;
  /// Empty if its engine cannot be stored.
  virtual std::string serialize() const = 0;
  virtual void launch(Handle handle, Addresses tensors, std::byte* workspace,
                      CUstream stream) const = 0;
};

}  // namespace tarry::runtime::cuda::cudnn
