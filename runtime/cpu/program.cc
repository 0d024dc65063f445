// An executable, loaded for the CPU. Loading links the kernels, prepares a thunk for each library
// call, and *binds* each argument to a word of the frame. A run then only looks those words up.

#include "runtime/cpu/program.h"

#include <cstring>
#include <utility>

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/SmallVector.h>

#include "executable/custom_call.h"

namespace tarry::runtime::cpu {

namespace {

constexpr int64_t kCostOfStep = 1 << 10;

}  // namespace

Program::Program(proto::Executable stored, Shared& shared)
    : Executable(std::move(stored)), pool_(shared.pool) {
  for (const auto& kernel : message().kernels()) kernels_.push_back(shared.linker.link(kernel));
  steps_.reserve(message().steps_size());
  for (const proto::Executable::Step& step : message().steps()) {
    steps_.push_back(load(step, shared));
    cost_ += kCostOfStep + step.launch().cost() + step.copy().bytes();
  }
  shared.microkernels.link_wanted();
  add_workspace(workspace_bytes_);
}

bool Program::is_brief() const { return threads_for(cost_, 2) == 1 && collective_count() == 0; }

Program::Step Program::load(const proto::Executable::Step& step, Shared& shared) {
  if (step.has_launch()) return load(step.launch(), shared);
  if (step.has_call()) return load(step.call(), shared);
  if (step.has_copy()) return load(step.copy(), shared);
  if (step.has_collective()) return StartStep(message(), step.collective());
  if (step.has_await()) return AwaitStep{step.await().collective()};
  fail("executable: it has a step of no known kind");
}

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

Program::Call Program::load(const proto::Executable::CustomCall& call, Shared& shared) {
  std::shared_ptr<const Thunk> thunk = shared.thunks.prepare(call_of(call));
  cost_ += thunk->cost();
  workspace_bytes_ = std::max(workspace_bytes_, thunk->workspace_bytes());
  return {.thunk = std::move(thunk),
          .tensors = TensorBinding::of(message(), call),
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
                          if (const auto failure = started.at(step.collective)->wait())
                            std::rethrow_exception(failure);
                        },
                        [&](const auto& step) { step.run(frame, pool_); });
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

void Program::Launch::run(std::span<const graph::Word> frame, ThreadPool& pool) const {
  llvm::SmallVector<graph::Word, 64> words;
  for (const Binding& argument : arguments) words.push_back(argument.in(frame));
  pool.share(pieces, threads,
             [&](int64_t begin, int64_t end, int) { function(words.data(), begin, end); });
}

void Program::Call::run(std::span<const graph::Word> frame, ThreadPool& pool) const {
  llvm::SmallVector<std::byte*> addresses;
  for (const TensorBinding& tensor : tensors) addresses.push_back(tensor.in(frame));
  thunk->run(addresses, workspace.pointer_in<std::byte>(frame), pool);
}

void Program::Copy::run(std::span<const graph::Word> frame, ThreadPool& pool) const {
  pool.share(bytes, threads, [&](int64_t begin, int64_t end, int) {
    std::memcpy(to.pointer_in<std::byte>(frame) + begin, from.pointer_in<std::byte>(frame) + begin,
                end - begin);
  });
}

}  // namespace tarry::runtime::cpu
