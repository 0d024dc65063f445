#include "runtime/cpu/program.h"

#include <cstring>
#include <utility>

#include <llvm/ADT/SmallVector.h>

#include "graph/graph_proto.h"
#include "runtime/cpu/team.h"

namespace tarry::runtime::cpu {

Program::Program(proto::Executable message, Linker& linker, int threads)
    : Executable(std::move(message)), threads_(threads) {
  for (const proto::Executable::Step& step : this->message().steps()) {
    if (step.has_launch()) steps_.emplace_back(load(step.launch(), linker));
    if (step.has_gemm()) steps_.emplace_back(load(step.gemm()));
    if (step.has_convolution()) steps_.emplace_back(load(step.convolution()));
    if (step.has_copy()) steps_.emplace_back(load(step.copy()));
  }
  int64_t workspace = plans_.workspace_bytes();
  for (const Convolver& plan : convolvers_) workspace = std::max(workspace, plan.workspace_bytes());
  add_workspace(workspace);
}

Binding Program::bind(const proto::Executable::Argument& argument) const {
  return Binding::of(message(), argument);
}

Program::Launch Program::load(const proto::Executable::Launch& launch, Linker& linker) const {
  Launch step{.function = linker.link(message().kernels(static_cast<int>(launch.kernel()))),
              .pieces = launch.pieces(),
              .threads = threads_for(launch.cost(), threads_)};
  for (const auto& argument : launch.arguments()) step.arguments.push_back(bind(argument));
  return step;
}

Program::Product Program::load(const proto::Executable::Gemm& gemm) {
  return {.plan = &plans_.find(ProductShape::of(gemm), threads_),
          .lhs = MatrixAddress::of(message(), gemm.lhs()),
          .rhs = MatrixAddress::of(message(), gemm.rhs()),
          .result = bind(gemm.result()),
          .workspace = {.word = kArenaWord, .plus = message().arena_bytes()}};
}

Program::Convolution Program::load(const proto::Executable::Convolution& call) {
  using graph::as_span;
  const auto form =
      graph::Convolution::of(as_span(call.form()), as_span(call.first_sizes()),
                             as_span(call.second_sizes()), as_span(call.result_sizes()));
  return {.plan = &convolvers_.emplace_back(threads_, form),
          .tensors = {bind(call.first()), bind(call.second()), bind(call.result())},
          .workspace = {.word = kArenaWord, .plus = message().arena_bytes()}};
}

Program::Copy Program::load(const proto::Executable::Copy& copy) const {
  return {.from = bind(copy.from()),
          .to = bind(copy.to()),
          .bytes = copy.bytes(),
          .threads = threads_for(copy.bytes(), threads_)};
}

void Program::run(std::span<const graph::Word> frame) const {
  for (const auto& step : steps_) {
    std::visit([frame](const auto& kind) { kind.run(frame); }, step);
  }
}

std::vector<StepTime> Program::run_timed(std::span<const graph::Word> frame) const {
  std::vector<StepTime> times;
  times.reserve(steps_.size());
  for (const auto& step : steps_) {
    const double start = now();
    std::visit([frame](const auto& kind) { kind.run(frame); }, step);
    times.push_back(
        {.first_step = static_cast<int>(times.size()), .start = start, .seconds = now() - start});
  }
  return times;
}

void Program::Launch::run(std::span<const graph::Word> frame) const {
  llvm::SmallVector<graph::Word, 64> words;
  for (const Binding& argument : arguments) words.push_back(argument.in(frame));
  parallel_for(pieces, threads,
               [&](int64_t begin, int64_t end) { (*function)(words.data(), begin, end); });
}

void Program::Product::run(std::span<const graph::Word> frame) const {
  plan->run(lhs.in(frame), rhs.in(frame), result.pointer_in<float>(frame),
            workspace.pointer_in<std::byte>(frame));
}

void Program::Convolution::run(std::span<const graph::Word> frame) const {
  plan->run({tensors[0].pointer_in<void>(frame), tensors[1].pointer_in<void>(frame),
             tensors[2].pointer_in<void>(frame)},
            workspace.pointer_in<std::byte>(frame));
}

void Program::Copy::run(std::span<const graph::Word> frame) const {
  parallel_for(bytes, threads, [&](int64_t begin, int64_t end) {
    std::memcpy(to.pointer_in<std::byte>(frame) + begin, from.pointer_in<std::byte>(frame) + begin,
                end - begin);
  });
}

}  // namespace tarry::runtime::cpu
