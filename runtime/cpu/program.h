#pragma once

#include <memory>
#include <span>
#include <variant>
#include <vector>

#include <llvm/ADT/STLFunctionalExtras.h>

#include "executable/step_log.h"
#include "runtime/collectives/steps.h"
#include "runtime/cpu/linker.h"
#include "runtime/cpu/thunk.h"
#include "runtime/executable.h"
#include "runtime/frame.h"

namespace tarry::runtime::cpu {

/// What the programs of one device share.
struct Shared {
  Shared(int threads, const Target& target, std::shared_ptr<microkernels::Generator> generator)
      : threads(threads),
        pool(threads),
        microkernels(target, std::move(generator), linker),
        thunks(thunk_table(), target, {.threads = threads, .microkernels = microkernels}) {}

  int threads;
  ThreadPool pool;
  Linker linker;
  MicrokernelLibrary microkernels;
  ThunkCache<Thunk, ThunkContext> thunks;
};

/// An executable's steps, linked and planned for the CPU.
class Program final : public Executable {
 public:
  Program(proto::Executable stored, Shared& shared);

  /// Whether it needs no thread pool, and takes about as long as waking a thread.
  bool is_brief() const;

  /// Runs every step, in order, on the calling thread and its thread pool.
  void run(std::span<const graph::Word> frame) const;
  std::vector<StepTime> run_timed(std::span<const graph::Word> frame) const;

 private:
  struct Launch {
    KernelFunction function;
    std::vector<Binding> arguments;
    int64_t pieces;
    int threads;

    void run(std::span<const graph::Word> frame, ThreadPool& pool) const;
  };

  struct Call {
    std::shared_ptr<const Thunk> thunk;
    std::vector<TensorBinding> tensors;
    Binding workspace;

    void run(std::span<const graph::Word> frame, ThreadPool& pool) const;
  };

  struct Copy {
    Binding from;
    Binding to;
    int64_t bytes;
    int threads;

    void run(std::span<const graph::Word> frame, ThreadPool& pool) const;
  };

  using Step = std::variant<Launch, Call, Copy, StartStep, AwaitStep>;

  /// It calls `after` after each step.
  void run(std::span<const graph::Word> frame, llvm::function_ref<void()> after) const;
  Step load(const proto::Executable::Step& step, Shared& shared);
  Binding bind(const proto::Executable::Argument& argument) const;
  Launch load(const proto::Executable::Launch& launch, Shared& shared) const;
  Call load(const proto::Executable::CustomCall& call, Shared& shared);
  Copy load(const proto::Executable::Copy& copy, Shared& shared) const;

  std::vector<std::shared_ptr<const KernelFunction>> kernels_;
  ThreadPool& pool_;
  int64_t workspace_bytes_ = 0;
  int64_t cost_ = 0;
  std::vector<Step> steps_;
};

}  // namespace tarry::runtime::cpu
