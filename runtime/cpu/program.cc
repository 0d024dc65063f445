#include "runtime/cpu/program.h"

#include <cstring>
#include <utility>

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/SmallVector.h>

#include "graph/graph_proto.h"

namespace tarry::runtime::cpu {

namespace {

constexpr int64_t kCostOfStep = 1 << 10;
/// No convolution is planned for less than the whole team.
constexpr int64_t kCostOfConvolution = 1 << 20;

}  // namespace

Program::Program(proto::Executable stored, Shared& shared)
    : Executable(std::move(stored)), team_(&shared.pool) {
  for (const auto& kernel : message().kernels()) kernels_.push_back(shared.linker.link(kernel));
  steps_.reserve(message().steps_size());
  for (const proto::Executable::Step& step : message().steps()) {
    if (step.has_launch()) steps_.emplace_back(load(step.launch(), shared));
    if (step.has_gemm()) steps_.emplace_back(load(step.gemm(), shared));
    if (step.has_convolution()) steps_.emplace_back(load(step.convolution(), shared));
    if (step.has_copy()) steps_.emplace_back(load(step.copy(), shared));
    if (step.has_collective()) steps_.emplace_back(StartStep(message(), step.collective()));
    if (step.has_await()) steps_.emplace_back(AwaitStep{step.await().collective()});
    cost_ += kCostOfStep + step.launch().cost() + step.copy().bytes();
  }
  add_workspace(workspace_bytes_);
}

bool Program::is_brief() const { return threads_for(cost_, 2) == 1 && collective_count() == 0; }

Binding Program::bind(const proto::Executable::Argument& argument) const {
  return Binding::of(message(), argument);
}

Program::Launch Program::load(const proto::Executable::Launch& launch, Shared& shared) const {
  Launch step{.function = *kernels_.at(launch.kernel()),
              .pieces = launch.pieces(),
              .threads = threads_for(launch.cost(), shared.threads)};
  step.arguments.reserve(launch.arguments_size());
  for (const auto& argument : launch.arguments()) step.arguments.push_back(bind(argument));
  return step;
}

Program::Product Program::load(const proto::Executable::Gemm& gemm, Shared& shared) {
  const ProductShape shape = ProductShape::of(gemm);
  auto plan = shared.products.find(shape.hash(), shared.threads, shape);
  cost_ += plan->cost();
  if (plan->wakes_openmp()) team_ = &shared.openmp;
  workspace_bytes_ = std::max(workspace_bytes_, plan->workspace_bytes());
  return {.plan = std::move(plan),
          .lhs = MatrixAddress::of(message(), gemm.lhs()),
          .rhs = MatrixAddress::of(message(), gemm.rhs()),
          .result = bind(gemm.result()),
          .workspace = {.word = kArenaWord, .plus = message().arena_bytes()}};
}

Program::Convolution Program::load(const proto::Executable::Convolution& call, Shared& shared) {
  using graph::as_span;
  const auto form =
      graph::Convolution::of(as_span(call.form()), as_span(call.first_sizes()),
                             as_span(call.second_sizes()), as_span(call.result_sizes()));
  std::vector<graph::Word> shape = form.attributes();
  for (const Dims& sizes : form.sizes) shape.insert(shape.end(), sizes.begin(), sizes.end());
  auto plan = shared.convolutions.find_or(graph::Hash::of(std::as_bytes(std::span(shape))),
                                          [&] { return Convolver::plan(shared.threads, form); });
  cost_ += kCostOfConvolution;
  if (plan->wakes_openmp()) team_ = &shared.openmp;
  workspace_bytes_ = std::max(workspace_bytes_, plan->workspace_bytes());
  return {.plan = std::move(plan),
          .tensors = {bind(call.first()), bind(call.second()), bind(call.result())},
          .workspace = {.word = kArenaWord, .plus = message().arena_bytes()}};
}

Program::Copy Program::load(const proto::Executable::Copy& copy, Shared& shared) const {
  return {.from = bind(copy.from()),
          .to = bind(copy.to()),
          .bytes = copy.bytes(),
          .threads = threads_for(copy.bytes(), shared.threads)};
}

void Program::run(std::span<const graph::Word> frame, llvm::function_ref<void()> after) const {
  Started started;
  const auto perform =
      llvm::makeVisitor([&](const StartStep& step) { started.push_back(step.start(frame)); },
                        [&](const AwaitStep& step) {
                          if (const auto failure = started.at(step.collective).wait())
                            std::rethrow_exception(failure);
                        },
                        [&](const auto& step) { step.run(frame, *team_); });
  const llvm::scope_exit settle([&] { wait_for_all(started); });
  for (const auto& step : steps_) {
    std::visit(perform, step);
    if (after) after();
  }
}

void Program::run(std::span<const graph::Word> frame) const { run(frame, nullptr); }

std::vector<StepTime> Program::run_timed(std::span<const graph::Word> frame) const {
  std::vector<StepTime> times;
  times.reserve(steps_.size());
  double start = now();
  run(frame, [&] {
    const double end = now();
    times.push_back(
        {.first_step = static_cast<int>(times.size()), .start = start, .seconds = end - start});
    start = end;
  });
  return times;
}

void Program::Launch::run(std::span<const graph::Word> frame, Team& team) const {
  llvm::SmallVector<graph::Word, 64> words;
  for (const Binding& argument : arguments) words.push_back(argument.in(frame));
  team.share(pieces, threads,
             [&](int64_t begin, int64_t end, int) { function(words.data(), begin, end); });
}

void Program::Product::run(std::span<const graph::Word> frame, Team& team) const {
  plan->run(lhs.in(frame), rhs.in(frame), result.pointer_in<float>(frame),
            workspace.pointer_in<std::byte>(frame), team);
}

void Program::Convolution::run(std::span<const graph::Word> frame, Team& team) const {
  plan->run(tensors[0].pointer_in<const float>(frame), tensors[1].pointer_in<const float>(frame),
            tensors[2].pointer_in<float>(frame), workspace.pointer_in<std::byte>(frame), team);
}

void Program::Copy::run(std::span<const graph::Word> frame, Team& team) const {
  team.share(bytes, threads, [&](int64_t begin, int64_t end, int) {
    std::memcpy(to.pointer_in<std::byte>(frame) + begin, from.pointer_in<std::byte>(frame) + begin,
                end - begin);
  });
}

}  // namespace tarry::runtime::cpu
