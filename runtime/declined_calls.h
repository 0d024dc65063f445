#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <string>

#include "graph/call.h"
#include "tarry/error.h"

namespace tarry::runtime {

/// A library has declined a call that its thunk accepts. The device remembers that, so the graph
/// will load if it is compiled again.
class Declined : public Error {
 public:
  using Error::Error;
};

/// The calls that one device's libraries have no plan for. A call stands for all that differ from
/// it only in their layouts. Any thread may use it.
class DeclinedCalls {
 public:
  /// False if it was there already.
  bool add(const graph::Call& call) {
    const std::scoped_lock lock(mutex_);
    return keys_.insert(key_of(call)).second;
  }

  /// A library that could not build a plan may have lacked only memory, or a file. So what is
  /// compiled from then on is not stored for other processes.
  void note_failed_build() { has_failed_build_ = true; }
  bool has_failed_build() const { return has_failed_build_; }

  bool contains(const graph::Call& call) const {
    const std::scoped_lock lock(mutex_);
    return !keys_.empty() && keys_.contains(key_of(call));
  }

 private:
  static std::string key_of(graph::Call call) {
    for (auto* buffers : {&call.operands, &call.results}) {
      for (graph::Call::Buffer& buffer : *buffers)
        buffer = graph::Call::Buffer::dense(buffer.type());
    }
    // MLIR sorts the attributes that pass through it.
    std::ranges::sort(call.attributes, {}, &graph::NamedAttribute::name);
    return call.hash().hex();
  }

  mutable std::mutex mutex_;
  std::set<std::string> keys_;
  std::atomic<bool> has_failed_build_ = false;
};

}  // namespace tarry::runtime
