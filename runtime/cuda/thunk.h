#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <typeindex>

#include "executable/kernel_store.h"
#include "runtime/cuda/context.h"
#include "runtime/declined_calls.h"
#include "runtime/thunks.h"

namespace tarry::runtime::cuda {

/// The library has no way to run a call, and has queued none of it.
class Refusal : public Error {
 public:
  using Error::Error;
};

/// A library call that is prepared for one GPU. The context is current for every call, and one
/// thread queues it at a time.
class Thunk {
 public:
  virtual ~Thunk() = default;

  virtual bool is_planned() const { return true; }
  /// The part of preparing that is slow, so that several thunks do it at once. It may throw
  /// Declined, and the functions below need it to have succeeded.
  virtual void plan() {}

  virtual int64_t workspace_bytes() const = 0;
  /// False for a library that waits for the host. A step with such a call is never captured.
  virtual bool can_be_captured() const { return true; }
  /// Queues the call. The workspace is aligned to 256 bytes.
  virtual void launch(Addresses tensors, std::byte* workspace, CUstream stream) = 0;

  /// Whether the library has taken it once. See Program::rehearse.
  bool is_rehearsed = false;
};

/// What a device remembers of its libraries' plans.
struct Planning {
  std::shared_ptr<DeclinedCalls> declined = std::make_shared<DeclinedCalls>();
  /// Null if plans are not kept.
  std::shared_ptr<KernelStore> store;
};

class ThunkContext {
 public:
  ThunkContext(const Context& context, const Planning& planning)
      : context_(context), planning_(planning) {}

  const Context& context() const { return context_; }
  const Planning& planning() const { return planning_; }

  /// The device's one `Library`, such as a handle. It is made from this on first use.
  template <typename Library>
  std::shared_ptr<Library> shared() {
    std::shared_ptr<void>& library = libraries_[typeid(Library)];
    if (!library) library = std::make_shared<Library>(*this);
    return std::static_pointer_cast<Library>(library);
  }

 private:
  const Context& context_;
  const Planning& planning_;
  std::map<std::type_index, std::shared_ptr<void>> libraries_;
};

using ThunkKind = runtime::ThunkKind<Thunk, ThunkContext>;

/// In order of preference.
std::span<const ThunkKind* const> thunk_table();

}  // namespace tarry::runtime::cuda
