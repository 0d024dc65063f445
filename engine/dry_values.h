#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "engine/engine.h"
#include "runtime/dry/host_value.h"

namespace tarry::engine {

/// Gives a dry device's buffers the values that follow from small uploads, so that a model may look
/// at its mask or its labels.
///
/// Nothing is computed until it is read. An output remembers its run, and a read has the CPU run
/// just the part of each earlier graph that it needs.
class DryValues : public std::enable_shared_from_this<DryValues> {
 public:
  using ValueRef = std::shared_ptr<runtime::dry::HostValue>;

  /// One for each output, which is null if that cannot be known. Callers take turns.
  std::vector<ValueRef> of_outputs(const Invocation& invocation, const graph::Hash& hash);

 private:
  struct Run;
  class Output;
  struct Part;

  static constexpr int64_t kMaxGraphs = 64;

  void compute(const std::vector<std::shared_ptr<Output>>& wanted);
  void run_on_cpu(const Part& part);

  uint64_t runs_ = 0;
  LruCache<graph::Hash, std::shared_ptr<const graph::Graph>> graphs_{kMaxGraphs};

  /// It guards all that follows, and every Output.
  std::mutex mutex_;
  /// These are made at the first read. Their work shows in no count, cache or profile.
  std::unique_ptr<runtime::Device> cpu_;
  std::unique_ptr<lowering::Compiler> compiler_;
  LruCache<graph::Hash, std::shared_ptr<const runtime::Executable>> executables_{kMaxGraphs};
};

}  // namespace tarry::engine
