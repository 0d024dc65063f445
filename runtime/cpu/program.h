#pragma once

#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "runtime/cpu/convolver.h"
#include "runtime/cpu/gemm.h"
#include "runtime/cpu/linker.h"
#include "runtime/executable.h"
#include "runtime/frame.h"
#include "runtime/timings.h"

namespace tarry::runtime::cpu {

/// An executable's steps, linked and planned for the CPU.
class Program final : public Executable {
 public:
  Program(proto::Executable message, Linker& linker, int threads);

  /// Runs every step, in order, on the calling thread and its team.
  void run(std::span<const graph::Word> frame) const;
  std::vector<StepTime> run_timed(std::span<const graph::Word> frame) const;

 private:
  struct Launch {
    std::shared_ptr<const KernelFunction> function;
    std::vector<Binding> arguments;
    int64_t pieces;
    int threads;

    void run(std::span<const graph::Word> frame) const;
  };

  struct Product {
    const Gemm* plan;
    MatrixAddress lhs;
    MatrixAddress rhs;
    Binding result;
    Binding workspace;

    void run(std::span<const graph::Word> frame) const;
  };

  struct Convolution {
    const Convolver* plan;
    std::array<Binding, 3> tensors;
    Binding workspace;
    void run(std::span<const graph::Word> frame) const;
  };

  struct Copy {
    Binding from;
    Binding to;
    int64_t bytes;
    int threads;

    void run(std::span<const graph::Word> frame) const;
  };

  Binding bind(const proto::Executable::Argument& argument) const;
  Launch load(const proto::Executable::Launch& launch, Linker& linker) const;
  Product load(const proto::Executable::Gemm& gemm);
  Convolution load(const proto::Executable::Convolution& call);
  Copy load(const proto::Executable::Copy& copy) const;

  int threads_;
  ProductPlans<Gemm> plans_;
  std::list<Convolver> convolvers_;
  std::vector<std::variant<Launch, Product, Convolution, Copy>> steps_;
};

}  // namespace tarry::runtime::cpu
