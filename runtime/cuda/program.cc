#include "runtime/cuda/program.h"

#include <algorithm>
#include <array>
#include <utility>

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/Support/MathExtras.h>

#include "executable/custom_call.h"
#include "executable/gpu_abi.h"
#include "runtime/cuda/planner.h"
#include "runtime/workspaces.h"
#include "support/warning.h"

namespace tarry::runtime::cuda {
namespace {

using graph::Word;

constexpr int64_t kMaxGridBlocks = INT32_MAX;

/// A block pays to find its row and read its arguments, so it takes several pieces, as long as that
/// leaves enough blocks to fill the GPU.
int64_t blocks_for(int64_t pieces, int64_t resident_blocks) {
  constexpr int64_t kMostPiecesEach = 8;
  const int64_t each = std::clamp<int64_t>(pieces / resident_blocks, 1, kMostPiecesEach);
  return std::min(llvm::divideCeilSigned(pieces, each), kMaxGridBlocks);
}

}  // namespace

Program::Program(proto::Executable message, const Context& context, ModuleCache& modules,
                 ThunkCache<Thunk, ThunkContext>& thunks)
    : Executable(std::move(message)), replays_(context) {
  std::vector<Thunk*> called;
  std::vector<int> numbers_of_calls;
  for (const auto& [number, step] : llvm::enumerate(this->message().steps())) {
    if (step.has_launch()) {
      add(step.launch(), modules);
    } else if (step.has_call()) {
      std::shared_ptr<Thunk> thunk = thunks.prepare(call_of(step.call()));
      called.push_back(thunk.get());
      can_be_captured_ &= thunk->can_be_captured();
      numbers_of_calls.push_back(static_cast<int>(number));
      add(step.call(), std::move(thunk));
    } else if (step.has_copy()) {
      add(step.copy());
    } else if (step.has_collective()) {
      steps_.emplace_back(StartStep(this->message(), step.collective()));
    } else if (step.has_await()) {
      steps_.emplace_back(AwaitStep{step.await().collective()});
    } else {
      fail("executable: it has a step of no known kind");
    }
  }
  for (int64_t i = 0; i < std::ssize(steps_); ++i) {
    if (std::holds_alternative<StartStep>(steps_[i]) ||
        std::holds_alternative<AwaitStep>(steps_[i]))
      continue;
    if (stretches_.empty() || stretches_.back().end < i) stretches_.push_back({i, i});
    ++stretches_.back().end;
  }
  plan_all(called, context);
  Workspaces workspaces(this->message());
  auto number = numbers_of_calls.begin();
  for (auto& step : steps_) {
    if (auto* call = std::get_if<Call>(&step)) {
      call->workspace = {.word = kArenaWord,
                         .plus = workspaces.place(*number++, call->thunk->workspace_bytes())};
    }
  }
  add_workspace(workspaces.extra_bytes());
  tables_address_ = {.word = kArenaWord, .plus = scratch_bytes()};
  add_workspace(std::ssize(tables_) * int64_t{sizeof(Word)});
}

void Program::add(const proto::Executable::Launch& launch, ModuleCache& modules) {
  const auto kernel = modules.load(message().kernels(static_cast<int>(launch.kernel())));
  const int64_t blocks = blocks_for(launch.pieces(), kernel->resident_blocks);
  if (!launch.joins_previous() ||
      std::get<Launch>(steps_.back()).blocks + blocks > kMaxGridBlocks) {
    steps_.emplace_back(Launch{.kernel = kernel, .first_word = tables_.size()});
  }
  auto& grid = std::get<Launch>(steps_.back());
  tables_.push_back({.plus = blocks << 32 | grid.blocks});
  tables_.push_back({.plus = launch.pieces()});
  for (const auto& argument : launch.arguments()) {
    tables_.push_back(Binding::of(message(), argument));
  }
  ++grid.rows;
  grid.blocks += blocks;
  tables_.resize(grid.first_word + grid.rows * gpu::row_words(launch.arguments_size()));
}

Binding Program::fixed(Binding binding) {
  fixed_words_.insert(binding.word);
  return binding;
}

void Program::add(const proto::Executable::CustomCall& call, std::shared_ptr<Thunk> thunk) {
  std::vector<TensorBinding> tensors = TensorBinding::of(message(), call);
  for (const TensorBinding& tensor : tensors)
    fixed_words_.insert({tensor.buffer.word, tensor.offset.word});
  steps_.emplace_back(Call{.thunk = std::move(thunk), .tensors = std::move(tensors)});
}

void Program::add(const proto::Executable::Copy& copy) {
  steps_.emplace_back(Copy{.from = fixed(Binding::of(message(), copy.from())),
                           .to = fixed(Binding::of(message(), copy.to())),
                           .bytes = copy.bytes()});
}

void Program::rehearse(const Frame& frame, CUstream capture_stream) const {
  if (is_rehearsed_) return;
  for (const auto& step : steps_) {
    const auto* call = std::get_if<Call>(&step);
    if (call == nullptr || call->thunk->is_rehearsed || !call->thunk->can_be_captured()) continue;
    try {
      driver().cuStreamBeginCapture(capture_stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
      const llvm::scope_exit end([&] { discard_capture(capture_stream); });
      launch(*call, frame, capture_stream);
    } catch (const Refusal&) {
      throw;
    } catch (const Error& error) {
      // The capture itself may be the cause, and the call may still run without one.
      warn("a step will run without a rehearsal of its library calls: {}", error.what());
      break;
    }
    call->thunk->is_rehearsed = true;
  }
  is_rehearsed_ = true;
}

void Program::upload_tables(const Frame& frame, Word* pinned, CUstream stream) const {
  if (tables_.empty()) return;
  for (size_t i = 0; i < tables_.size(); ++i) pinned[i] = tables_[i].in(frame);
  driver().cuMemcpyHtoDAsync(tables_address_.in(frame), pinned, tables_.size() * sizeof(Word),
                             stream);
}

std::span<const Owned<CUgraphExec>> Program::replay(const Frame& frame,
                                                    CUstream capture_stream) const {
  if (stretches_.empty() || !can_be_captured_) return {};
  Started none;
  std::vector<Word> addresses;
  addresses.reserve(fixed_words_.size());
  for (const uint32_t word : fixed_words_) addresses.push_back(frame[word]);
  return replays_.find(graph::Hash::of(std::as_bytes(std::span(addresses))), capture_stream,
                       stretches_.size(), [&](size_t stretch) {
                         for (int64_t i = stretches_[stretch].begin; i < stretches_[stretch].end;
                              ++i)
                           launch(i, frame, capture_stream, none);
                       });
}

std::vector<StepTime> Program::timed_steps() const {
  std::vector<StepTime> times;
  int first = 0;
  for (const auto& step : steps_) {
    const auto* grid = std::get_if<Launch>(&step);
    times.push_back(
        {.first_step = first, .step_count = grid != nullptr ? static_cast<int>(grid->rows) : 1});
    first += times.back().step_count;
  }
  return times;
}

void Program::launch(const Frame& frame, CUstream stream, Started& started,
                     std::span<const Owned<CUgraphExec>> graphs,
                     llvm::function_ref<void()> between) const {
  size_t stretch = 0;
  for (int64_t i = 0; i < std::ssize(steps_);) {
    if (stretch < graphs.size() && stretches_[stretch].begin == i) {
      driver().cuGraphLaunch(graphs[stretch].get(), stream);
      i = stretches_[stretch++].end;
    } else {
      if (i > 0) between();
      launch(i++, frame, stream, started);
    }
  }
}

void Program::launch(int64_t number, const Frame& frame, CUstream stream, Started& started) const {
  const auto queue = llvm::makeVisitor(
      [&](const StartStep& step) { started.push_back(step.start(frame, stream)); },
      [&](const AwaitStep& step) {
        driver().cuStreamWaitEvent(stream,
                                   static_cast<CUevent>(started.at(step.collective)->event()),
                                   CU_EVENT_WAIT_DEFAULT);
      },
      [&](const auto& step) { launch(step, frame, stream); });
  std::visit(queue, steps_[number]);
}

void Program::launch(const Launch& step, const Frame& frame, CUstream stream) const {
  CUdeviceptr table = tables_address_.in(frame) + step.first_word * sizeof(Word);
  uint32_t rows = step.rows;
  std::array<void*, 2> parameters = {&table, &rows};
  driver().cuLaunchKernel(step.kernel->function, step.blocks, 1, 1, step.kernel->block_threads, 1,
                          1, step.kernel->shared_bytes, stream, parameters.data(), nullptr);
}

void Program::launch(const Call& step, const Frame& frame, CUstream stream) const {
  llvm::SmallVector<std::byte*> addresses;
  for (const TensorBinding& tensor : step.tensors) addresses.push_back(tensor.in(frame));
  step.thunk->launch(addresses, step.workspace.pointer_in<std::byte>(frame), stream);
}

void Program::launch(const Copy& step, const Frame& frame, CUstream stream) const {
  driver().cuMemcpyDtoDAsync(step.to.in(frame), step.from.in(frame), step.bytes, stream);
}

}  // namespace tarry::runtime::cuda
