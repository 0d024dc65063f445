#include "runtime/cuda/cuda_stream.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>

#include "runtime/cuda/pinned_memory.h"
#include "runtime/cuda/program.h"
#include "runtime/device.h"

namespace tarry::runtime::cuda {
namespace {

using graph::Word;

/// The host fills the ring with one piece of an upload while the device takes the one before.
constexpr size_t kUploadPieceBytes = size_t{4} << 20;

}  // namespace

CudaStream::CudaStream(Device& device, int number, const Context& context, CUstream stream,
                       bool replay)
    : Stream(device, number),
      context_(context),
      stream_(stream),
      side_stream_(context.make_stream()),
      replay_(replay),
      timeline_(context, stream, number) {}

CudaStream::~CudaStream() {
  clean_up([this] {
    const Context::Current current(context_);
    driver().cuStreamSynchronize(stream_);
  });
}

BufferRef CudaStream::upload(std::span<const std::byte> data) {
  // In PyTorch a blocking upload waits for the stream, and programs then refill their pinned
  // buffers.
  CudaStream& uploads = upload_stream();
  if (const uint64_t pinned = uploads.last_pinned_upload_; pinned > 0) uploads.wait(pinned);
  return uploads.copy_through_ring(data);
}

std::shared_ptr<std::byte> CudaStream::allocate_pinned(int64_t bytes) {
  return allocate_page_locked(context_, bytes);
}

BufferRef CudaStream::upload_pinned(std::span<const std::byte> data,
                                    const std::shared_ptr<const std::byte>& block) {
  return upload_stream().copy_in_place(data, block);
}

CudaStream& CudaStream::upload_stream() const {
  return static_cast<CudaStream&>(device().stream(kUploadStream));
}

uint64_t CudaStream::begin_upload() {
  if (timeline_.last_ticket() != at_this_round_) {
    at_previous_round_ = std::exchange(at_this_round_, timeline_.last_ticket());
  }
  return std::max(at_previous_round_, timeline_.last_retired());
}

BufferRef CudaStream::new_upload_buffer(int64_t bytes) {
  std::array<uint64_t, kUploadStream + 1> may_follow{};
  for (Stream* made : device().streams()) {
    auto& stream = static_cast<CudaStream&>(*made);
    may_follow[stream.number()] = stream.begin_upload();
  }
  return new_buffer(bytes, [&](const Block& block) {
    return std::ranges::all_of(block.uses_by_other_streams,
                               [&](Mark use) { return use.ticket <= may_follow[use.stream]; });
  });
}

BufferRef CudaStream::copy_in_place(std::span<const std::byte> data,
                                    std::shared_ptr<const std::byte> block) {
  BufferRef buffer = new_upload_buffer(std::ssize(data));
  const std::scoped_lock lock(mutex_);
  const Context::Current current(context_);
  timeline_.begin(0);
  driver().cuMemcpyHtoDAsync(std::bit_cast<CUdeviceptr>(buffer->data()), data.data(), data.size(),
                             stream_);
  buffer->writer = timeline_.end({.source = std::move(block)});
  last_upload_ = last_pinned_upload_ = buffer->writer->ticket;
  return buffer;
}

BufferRef CudaStream::copy_through_ring(std::span<const std::byte> data) {
  BufferRef buffer = new_upload_buffer(std::ssize(data));
  const std::scoped_lock lock(mutex_);
  const Context::Current current(context_);
  for (size_t done = 0; done < data.size(); done += kUploadPieceBytes) {
    const auto piece = data.subspan(done, std::min(kUploadPieceBytes, data.size() - done));
    const Staged staged = timeline_.begin(piece.size());
    std::ranges::copy(piece, staged.host);
    driver().cuMemcpyHtoDAsync(std::bit_cast<CUdeviceptr>(buffer->data()) + done, staged.host,
                               piece.size(), stream_);
    Timeline::Work work;
    if (buffer->writer) work.needs = {buffer->writer};
    buffer->writer = timeline_.end(std::move(work));
    last_upload_ = buffer->writer->ticket;
  }
  return buffer;
}

BufferRef CudaStream::import(const std::byte* address, int64_t bytes) {
  BufferRef buffer = new_buffer(bytes);
  const std::scoped_lock lock(mutex_);
  const Context::Current current(context_);
  timeline_.begin(0);
  driver().cuMemcpyDtoDAsync(std::bit_cast<CUdeviceptr>(buffer->data()),
                             std::bit_cast<CUdeviceptr>(address), bytes, stream_);
  buffer->writer = timeline_.end({});
  timeline_.wait(buffer->writer->ticket);
  return buffer;
}

void CudaStream::download(const Buffer& buffer, int64_t offset, std::span<std::byte> to) {
  // In PyTorch any read ends the copies before it, and programs then refill their pinned memory.
  CudaStream& uploads = upload_stream();
  uploads.wait(uploads.last_pinned_upload_);

  const std::scoped_lock lock(mutex_);
  const Context::Current current(context_);
  timeline_.wait(buffer.writer->ticket);
  timeline_.report(buffer.writer->ticket);
  if (const auto failure = buffer.writer->failure()) std::rethrow_exception(failure);
  if (to.empty()) return;
  driver().cuMemcpyDtoHAsync(to.data(), std::bit_cast<CUdeviceptr>(buffer.data()) + offset,
                             to.size(), side_stream_.get());
  driver().cuStreamSynchronize(side_stream_.get());
}

bool CudaStream::is_ready(const Buffer& buffer) {
  CudaStream& uploads = upload_stream();
  return uploads.has_finished(uploads.last_pinned_upload_) && has_finished(buffer.writer->ticket);
}

bool CudaStream::has_finished(uint64_t ticket) {
  if (ticket <= timeline_.last_retired()) return true;
  const std::scoped_lock lock(mutex_);
  const Context::Current current(context_);
  return timeline_.has_finished(ticket);
}

void CudaStream::wait(uint64_t ticket) {
  if (ticket <= timeline_.last_retired()) return;
  const std::scoped_lock lock(mutex_);
  const Context::Current current(context_);
  timeline_.wait(ticket);
}

void CudaStream::synchronize() {
  CudaStream& uploads = upload_stream();
  uploads.wait(uploads.last_upload_);

  const std::scoped_lock lock(mutex_);
  const Context::Current current(context_);
  timeline_.wait(timeline_.last_ticket());
  timeline_.report(timeline_.last_ticket());
}

void CudaStream::wait_for(Stream& other, uint64_t ticket) {
  auto& theirs = static_cast<CudaStream&>(other);
  if (ticket <= theirs.timeline_.last_retired()) return;
  const std::scoped_lock lock(theirs.mutex_);
  const Context::Current current(context_);
  if (CUevent event = theirs.timeline_.event_after(ticket))
    driver().cuStreamWaitEvent(stream_, event, CU_EVENT_WAIT_DEFAULT);
}

// Events give lengths of time and no place on the host's clock. A run is taken to start once it is
// queued and the run before it is over.
std::vector<StepTime> CudaStream::place_steps(const Executable& executable, double queued,
                                              std::span<const double> seconds) {
  std::vector<StepTime> steps = static_cast<const Program&>(executable).timed_steps();
  busy_until_ = std::max(busy_until_, queued);
  for (size_t i = 0; i < steps.size(); ++i) {
    steps[i].start = busy_until_;
    steps[i].seconds = seconds[i];
    busy_until_ += seconds[i];
  }
  return steps;
}

std::shared_ptr<const Completion> CudaStream::enqueue(Run run) {
  const std::scoped_lock lock(mutex_);
  const Context::Current current(context_);
  const auto& program = static_cast<const Program&>(*run.executable);

  const Staged staged = timeline_.begin(program.table_words() * sizeof(Word));
  Timeline::Work work{.executable = run.executable, .needs = std::move(run.needs)};
  // Work on poisoned inputs is not queued. Retiring it passes the failure on.
  if (std::ranges::any_of(work.needs,
                          [](const auto& need) { return need->failure() != nullptr; })) {
    return timeline_.end(std::move(work));
  }

  program.rehearse(run.frame, side_stream_.get());
  program.upload_tables(run.frame, reinterpret_cast<Word*>(staged.host), stream_);
  const bool profiled = run.profiling.log != nullptr;
  std::span<const Owned<CUgraphExec>> graphs;
  if (replay_ && !profiled) graphs = program.replay(run.frame, side_stream_.get());
  timeline_.mark(work);
  work.on_timed = [this, profiling = std::move(run.profiling), executable = run.executable,
                   queued = now()](std::span<const double> seconds) {
    add_run_time(std::reduce(seconds.begin(), seconds.end()));
    if (profiling.log)
      profiling.add(executable->shared_message(), place_steps(*executable, queued, seconds));
  };
  if (!graphs.empty() && program.collective_count() == 0) {
    driver().cuGraphLaunch(graphs.front().get(), stream_);
    return timeline_.end(std::move(work));
  }
  try {
    program.launch(run.frame, stream_, work.collectives, graphs, [&] {
      if (profiled) timeline_.mark(work);
    });
  } catch (const Error&) {
    // The steps before it may be overwriting their donors, so there is no going back.
    work.failure = std::current_exception();
    wait_for_all(work.collectives);
  }
  return timeline_.end(std::move(work));
}

}  // namespace tarry::runtime::cuda
