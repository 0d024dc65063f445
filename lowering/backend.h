#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "executable/entry.pb.h"
#include "executable/target.h"
#include "graph/call.h"
#include "lowering/options.h"

namespace tarry::lowering {

class KernelCompiler;
struct Stage;

/// Whether one of the runtime's thunks takes a call. It calls no library, so a graph can be
/// compiled for a device that is not there.
using ThunkQuery = std::function<bool(const Target& target, const graph::Call& call)>;

/// All that the compiler knows of one kind of device. Any thread may use it.
class Backend {
 public:
  Backend(Target target, ThunkQuery thunks)
      : target_(std::move(target)), thunks_(std::move(thunks)) {}
  virtual ~Backend() = default;

  const Target& target() const { return target_; }
  /// Whether it can run this as a library call.
  bool accepts(const graph::Call& call) const { return thunks_(target_, call); }

  /// From an imported graph to launches of kernels over assigned buffers, in order.
  virtual std::span<const Stage> stages() const = 0;
  /// Each serves one thread at a time.
  virtual std::unique_ptr<KernelCompiler> make_kernel_compiler() const = 0;
  /// What its users call a kernel's assembly.
  virtual std::string_view assembly_name() const { return "asm"; }

  /// Its part of a graph's key in the cache, with the options and the build.
  proto::Recipe recipe(const Options& options) const;
  /// Its part of a kernel's key.
  std::string kernel_key() const { return target_.name() + target_.features; }

 private:
  Target target_;
  ThunkQuery thunks_;
};

Options options_of(const proto::Recipe& recipe);

}  // namespace tarry::lowering
