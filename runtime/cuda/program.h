#pragma once

#include <memory>
#include <set>
#include <span>
#include <variant>
#include <vector>

#include "executable/step_log.h"
#include "runtime/collectives/steps.h"
#include "runtime/cuda/module_cache.h"
#include "runtime/cuda/replays.h"
#include "runtime/cuda/thunk.h"
#include "runtime/executable.h"
#include "runtime/frame.h"

namespace tarry::runtime::cuda {

/// An executable's steps, loaded and planned for one GPU. Its scratch memory is
///
///   | the arena | the thunks' workspace | every launch's table of arguments |
///
/// The context must be current for every call, and one thread queues it at a time.
class Program final : public Executable {
 public:
  Program(proto::Executable message, const Context& context, ModuleCache& modules,
          ThunkCache<Thunk, ThunkContext>& thunks);

  size_t table_words() const { return tables_.size(); }
  /// A library may refuse a call only when it is launched, and by then earlier steps have
  /// overwritten their donors. So each new thunk is first launched into a capture that is thrown
  /// away, and a refusal throws here, before anything is queued.
  void rehearse(const Frame& frame, CUstream capture_stream) const;

  /// Writes the tables into pinned memory, and queues their one copy.
  void upload_tables(const Frame& frame, graph::Word* pinned, CUstream stream) const;

  /// Queues every step, in order. With `graphs` it launches those, and otherwise it calls `between`
  /// after each step but the last.
  void launch(const Frame& frame, CUstream stream, Started& started,
              std::span<const Owned<CUgraphExec>> graphs, llvm::function_ref<void()> between) const;
  /// What launch() queues, as steps of the executable, with their times still to be filled in.
  std::vector<StepTime> timed_steps() const;
  /// The steps between its collectives as graphs, or none if they have not yet run at these
  /// addresses. NCCL's calls stay outside: it requires all ranks to capture and launch together,
  /// and a rank's cuts and addresses are its own.
  std::span<const Owned<CUgraphExec>> replay(const Frame& frame, CUstream capture_stream) const;

 private:
  struct Launch {
    std::shared_ptr<const LoadedKernel> kernel;
    size_t first_word = 0;
    uint32_t rows = 0;
    int64_t blocks = 0;
  };

  struct Call {
    std::shared_ptr<Thunk> thunk;
    std::vector<TensorBinding> tensors;
    Binding workspace;
  };

  struct Copy {
    Binding from;
    Binding to;
    int64_t bytes;
  };

  void add(const proto::Executable::Launch& launch, ModuleCache& modules);
  void add(const proto::Executable::CustomCall& call, std::shared_ptr<Thunk> thunk);
  void add(const proto::Executable::Copy& copy);
  /// Notes that a captured step would hold this word of the frame.
  Binding fixed(Binding binding);

  void launch(const Launch& step, const Frame& frame, CUstream stream) const;
  void launch(const Call& step, const Frame& frame, CUstream stream) const;
  void launch(const Copy& step, const Frame& frame, CUstream stream) const;
  void launch(int64_t number, const Frame& frame, CUstream stream, Started& started) const;

  std::vector<std::variant<Launch, Call, Copy, StartStep, AwaitStep>> steps_;
  /// The runs of steps that have no collective.
  std::vector<graph::Span> stretches_;
  std::vector<Binding> tables_;
  Binding tables_address_;
  std::set<uint32_t> fixed_words_ = {kArenaWord};
  bool can_be_captured_ = true;
  mutable Replays replays_;
  mutable bool is_rehearsed_ = false;
};

}  // namespace tarry::runtime::cuda
