// A run gets all that differs from the last one in its *frame*, which is an array of words: the
// address of the arena, those of the inputs and the outputs, and then the scalars. Before it is
// queued, it *follows* the work of other streams that still uses those buffers, which means that
// this stream waits for that work.

#include "runtime/stream.h"

#include <bit>
#include <new>
#include <utility>

#include "runtime/device.h"

namespace tarry::runtime {

std::vector<BufferRef> Stream::run(std::shared_ptr<const Executable> executable,
                                   std::span<const BufferRef> inputs,
                                   std::span<const graph::Word> scalars, Profiling profiling) {
  std::vector<BufferRef> outputs;
  outputs.reserve(executable->outputs().size());
  for (const Executable::Output& output : executable->outputs()) {
    outputs.push_back(output.donor ? inputs[*output.donor] : new_buffer(output.bytes));
  }

  Run run{.profiling = std::move(profiling)};
  run.frame.reserve(kFirstInputWord + inputs.size() + outputs.size() + scalars.size());
  run.frame.resize(kFirstInputWord);
  const auto wait_for_use = [this](Mark use) { follow(use); };
  const Allocator::Loan arena = device_.allocator().arena(executable->scratch_bytes(), number_);
  std::ranges::for_each(arena->uses_by_other_streams, wait_for_use);
  run.frame[kArenaWord] = std::bit_cast<graph::Word>(arena->data);
  for (size_t i = 0; i < inputs.size(); ++i) {
    run.frame.push_back(std::bit_cast<graph::Word>(inputs[i]->data()));
    if (executable->overwrites_input(i)) inputs[i]->for_each_use(wait_for_use);
    const auto& writer = inputs[i]->writer;
    if (!writer || (!run.needs.empty() && run.needs.back() == writer)) continue;
    follow({.stream = writer->stream, .ticket = writer->ticket});
    if (executable->reads_input(i)) run.needs.push_back(writer);
  }
  for (const BufferRef& output : outputs) {
    run.frame.push_back(std::bit_cast<graph::Word>(output->data()));
  }
  run.frame.insert(run.frame.end(), scalars.begin(), scalars.end());
  run.executable = std::move(executable);

  const std::shared_ptr<const Completion> completion = enqueue(std::move(run));
  for (const BufferRef& output : outputs) output->writer = completion;
  for (const BufferRef& input : inputs)
    input->add_use({.stream = number_, .ticket = completion->ticket});
  return outputs;
}

std::shared_ptr<std::byte> Stream::allocate_pinned(int64_t bytes) {
  static constexpr std::align_val_t kCacheLine{64};
  return {static_cast<std::byte*>(operator new(bytes, kCacheLine)),
          [](std::byte* block) { operator delete(block, kCacheLine); }};
}

BufferRef Stream::upload_pinned(std::span<const std::byte> data,
                                const std::shared_ptr<const std::byte>&) {
  return upload(data);
}

BufferRef Stream::new_buffer(int64_t bytes, const BlockFilter& accepts) {
  auto buffer = std::make_shared<Buffer>(device_.allocator(), bytes, number_, accepts);
  buffer->for_each_use([this](Mark use) { follow(use); });
  return buffer;
}

void Stream::follow(Mark work) {
  if (work.stream == number_ || work.ticket <= followed_[work.stream]) return;
  wait_for(device_.stream(work.stream), work.ticket);
  followed_[work.stream] = work.ticket;
}

Timed Stream::run_times() const {
  const std::scoped_lock lock(times_mutex_);
  return run_times_;
}

void Stream::clear_run_times() {
  const std::scoped_lock lock(times_mutex_);
  run_times_ = {};
}

void Stream::add_run_time(double seconds) {
  const std::scoped_lock lock(times_mutex_);
  run_times_.add(seconds);
}

}  // namespace tarry::runtime
