#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/cuda/cudnn/plan.h"
#include "runtime/cuda/thunk.h"

namespace tarry::runtime::cuda::cudnn {

/// The feature of a target that has cuDNN.
inline constexpr const char* kFeature = "cudnn";

/// cuDNN on one GPU: its handles, and its plans on the disk. The context must be current. Any
/// number of threads may plan at once, and one at a time may launch.
class Library {
 public:
  explicit Library(const ThunkContext& thunks);

  /// Whether the heuristics have an engine for a call that descriptions.h gave.
  bool supports(const graph::Call& described);
  /// From the disk, or else built and stored there. Null if the library declines.
  Owned<Plan*> plan(const graph::Call& described);
  void launch(const Plan& plan, Addresses tensors, std::byte* workspace, CUstream stream);

  /// Remembers that the compiler must do without this call, and throws.
  [[noreturn]] void decline(const graph::Call& call) const;

 private:
  class Lease;

  std::string key_of(const graph::Call& described) const;

  const Context& context_;
  const Planning& planning_;
  int capability_;
  /// The library's version and the card.
  std::string setting_;

  std::mutex mutex_;
  /// None is destroyed before the library, because a plan refers to the one that built it.
  std::vector<Owned<Handle>> handles_;
  std::vector<Handle> idle_handles_;
};

}  // namespace tarry::runtime::cuda::cudnn
