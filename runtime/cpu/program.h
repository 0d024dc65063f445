#pragma once

#include <memory>
#include <span>
#include <variant>
#include <vector>

#include <llvm/ADT/STLFunctionalExtras.h>

#include "runtime/cpu/convolver.h"
#include "runtime/cpu/gemm.h"
#include "runtime/cpu/linker.h"
#include "runtime/cpu/openmp_team.h"
#include "runtime/cpu/pool_team.h"
#include "runtime/executable.h"
#include "runtime/frame.h"
#include "runtime/plan_cache.h"
#include "runtime/ranks/steps.h"
#include "runtime/timings.h"

namespace tarry::runtime::cpu {

/// What the programs of one device share.
struct Shared {
  explicit Shared(int threads) : threads(threads), pool(threads), openmp(threads) {}

  int threads;
  PoolTeam pool;
  OpenMpTeam openmp;
  Linker linker;
  PlanCache<Gemm> products;
  PlanCache<Convolver> convolutions;
};

/// An executable's steps, linked and planned for the CPU.
class Program final : public Executable {
 public:
  Program(proto::Executable stored, Shared& shared);

  /// Whether it needs no team, and takes about as long as waking a thread.
  bool is_brief() const;

  /// Runs every step, in order, on the calling thread and its team.
  void run(std::span<const graph::Word> frame) const;
  std::vector<StepTime> run_timed(std::span<const graph::Word> frame) const;

 private:
  struct Launch {
    KernelFunction function;
    std::vector<Binding> arguments;
    int64_t pieces;
    int threads;

    void run(std::span<const graph::Word> frame, Team& team) const;
  };

  struct Product {
    std::shared_ptr<const Gemm> plan;
    MatrixAddress lhs;
    MatrixAddress rhs;
    Binding result;
    Binding workspace;

    void run(std::span<const graph::Word> frame, Team& team) const;
  };

  struct Convolution {
    std::shared_ptr<const Convolver> plan;
    std::array<Binding, 3> tensors;
    Binding workspace;
    void run(std::span<const graph::Word> frame, Team& team) const;
  };

  struct Copy {
    Binding from;
    Binding to;
    int64_t bytes;
    int threads;

    void run(std::span<const graph::Word> frame, Team& team) const;
  };

  /// It calls `after` after each step.
  void run(std::span<const graph::Word> frame, llvm::function_ref<void()> after) const;
  Binding bind(const proto::Executable::Argument& argument) const;
  Launch load(const proto::Executable::Launch& launch, Shared& shared) const;
  Product load(const proto::Executable::Gemm& gemm, Shared& shared);
  Convolution load(const proto::Executable::Convolution& call, Shared& shared);
  Copy load(const proto::Executable::Copy& copy, Shared& shared) const;

  std::vector<std::shared_ptr<const KernelFunction>> kernels_;
  Team* team_;
  int64_t workspace_bytes_ = 0;
  int64_t cost_ = 0;
  std::vector<std::variant<Launch, Product, Convolution, Copy, StartStep, AwaitStep>> steps_;
};

}  // namespace tarry::runtime::cpu
