#pragma once

#include <functional>
#include <memory>
#include <type_traits>

#include "support/nvidia/driver.h"

namespace tarry::runtime::cuda {

using nvidia::clean_up;
using nvidia::driver;

/// A handle that is destroyed with its owner.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

CUdevice device_at(int index);
int attribute_of(CUdevice device, CUdevice_attribute attribute);
/// 90 for sm_90.
int capability_of(CUdevice device);

/// A GPU's primary context, which Tarry shares with every other library in the process.
class Context {
 public:
  explicit Context(CUdevice device);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// Makes the context current on this thread, and afterwards puts back whichever was.
  ///
  /// Meanwhile the thread ignores captures on other threads. By default, waiting or allocating
  /// would fail during one, and spoil it too, though none of Tarry's streams is part of it.
  class Current {
   public:
    explicit Current(const Context& context);
    ~Current();
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;

   private:
    CUstreamCaptureMode other_mode_ = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
  };

  /// The result must not outlive the context.
  template <typename Handle, typename Destroy>
  Owned<Handle> own(Handle handle, const Destroy& destroy) const {
    return {handle, [this, &destroy](Handle dead) {
              clean_up([&] {
                const Current current(*this);
                destroy(dead);
              });
            }};
  }

  CUdevice device() const { return device_; }
  /// How many threads the GPU can run at once, at most.
  int64_t resident_threads() const { return resident_threads_; }

  /// A stream that does not wait for the default one.
  Owned<CUstream> make_stream() const;

 private:
  CUdevice device_;
  int64_t resident_threads_;
  CUcontext handle_ = nullptr;
};

}  // namespace tarry::runtime::cuda
