// NCCL's calls stay outside CUDA graphs. NCCL needs every rank to capture a collective if one does,
// and ranks do not all cut at the same places: one that logs its loss cuts where the others do not.
// For the same reason, collectives are merged only as they are recorded.

#include "runtime/cuda/nccl_group.h"

#include <thread>
#include <utility>

#include <llvm/ADT/ScopeExit.h>

namespace tarry::runtime::cuda {
namespace {

using graph::Op;

/// By graph::Collective::Reduction.
constexpr std::array kReductions = {Nccl::Reduction::Sum, Nccl::Reduction::Product,
                                    Nccl::Reduction::Min, Nccl::Reduction::Max};

constexpr Nccl::Status kInProgress = Nccl::Status::InProgress;

Nccl::Type type_of(Dtype dtype) {
  using enum Nccl::Type;
  for (const auto& [ours, theirs] : {std::pair(kFloat32, Float32),
                                     {kBFloat16, BFloat16},
                                     {kFloat16, Float16},
                                     {kFloat64, Float64},
                                     {kInt64, Int64},
                                     {kInt32, Int32},
                                     {kInt8, Int8},
                                     {kUInt8, UInt8}}) {
    if (ours == dtype) return theirs;
  }
  fail("NCCL does not reduce {}", dtype);
}

}  // namespace

NcclGroup::NcclGroup(const Context& context, std::unique_ptr<Transport> given)
    : Group(std::move(given)), context_(context) {
  const Context::Current current(context_);
  stream_ = context_.make_stream();
  Nccl::Id id{};
  // Every rank loads the library first, so that one without it does not leave the rest inside it.
  const Nccl& library = nccl();
  constexpr const char* kJoining = "joining the group";
  guarded(kJoining, [&] {
    if (transport().rank == 0) library.get_id(&id);
    transport().run(
        {.form = {.op = Op::Broadcast}, .count = std::ssize(id.bytes), .data = id.bytes.data()});
    meet_here(kJoining, next_tag());
    Nccl::Config config;
    library.join.unless(kInProgress, &ranks_, transport().size, id, transport().rank, &config);
    settle();
  });
}

NcclGroup::~NcclGroup() {
  clean_up([this] {
    const Context::Current current(context_);
    // Finalizing waits for the other ranks, which may never come.
    if (has_failed() || ranks_ == nullptr) return abort();
    nccl().finalize.unless(kInProgress, ranks_);
    settle();
    nccl().destroy(ranks_);
  });
}

std::shared_ptr<CUevent_st> NcclGroup::event_after(CUstream stream) const {
  CUevent handle = nullptr;
  driver().cuEventCreate(&handle, CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC);
  Owned<CUevent> event = context_.own(handle, driver().cuEventDestroy);
  driver().cuEventRecord(handle, stream);
  return event;
}

Group::Launched NcclGroup::launch(const std::vector<Call>& calls, void* stream,
                                  const std::function<void()>& agree) try {
  agree();
  driver().cuStreamWaitEvent(stream_.get(), event_after(static_cast<CUstream>(stream)).get(),
                             CU_EVENT_WAIT_DEFAULT);
  enqueue(calls);
  // Its kernel is on the stream only once the call is no longer in progress.
  settle();
  const std::shared_ptr<CUevent_st> ended = event_after(stream_.get());
  return {.finish = [this, ended] { watch(ended.get()); }, .event = ended};
} catch (const Error&) {
  // Those that are under way will no longer be watched.
  abort();
  throw;
}

void NcclGroup::enqueue(const std::vector<Call>& calls) {
  const std::scoped_lock lock(mutex_);
  if (ranks_ == nullptr) fail("an earlier one was aborted");
  is_in_call_ = true;
  constexpr Nccl::Type kBytes = Nccl::Type::UInt8;
  const Nccl& library = nccl();
  CUstream stream = stream_.get();
  const auto& [form, dtype, count, data, received_count, received, splits] = calls.front();
  if (form.op == Op::AllReduce) {
    library.all_reduce.unless(kInProgress, data, data, count, type_of(dtype),
                              kReductions.at(form.parameter), ranks_, stream);
  } else if (form.op == Op::ReduceScatter) {
    library.reduce_scatter.unless(kInProgress, data, received, received_count, type_of(dtype),
                                  kReductions.at(form.parameter), ranks_, stream);
  } else if (form.op == Op::AllGather) {
    library.all_gather.unless(kInProgress, data, received, calls.front().bytes(), kBytes, ranks_,
                              stream);
  } else if (form.op == Op::Broadcast) {
    library.broadcast.unless(kInProgress, data, data, calls.front().bytes(), kBytes,
                             static_cast<int>(form.parameter), ranks_, stream);
  } else {
    Messages messages;
    for (const Call& call : calls) call.add_messages(messages, transport().size);
    library.start_group();
    for (const auto& [peer, bytes] : messages.sent)
      library.send.unless(kInProgress, bytes.data(), bytes.size(), kBytes, peer, ranks_, stream);
    for (const auto& [peer, bytes] : messages.received)
      library.receive.unless(kInProgress, bytes.data(), bytes.size(), kBytes, peer, ranks_, stream);
    library.end_group.unless(kInProgress);
  }
}

void NcclGroup::settle() {
  wait_until([](Nccl::Status status) { return status != kInProgress; }, /*asks_during_call=*/true);
  const std::scoped_lock lock(mutex_);
  is_in_call_ = false;
}

void NcclGroup::watch(CUevent ended) {
  const auto slept = sleeper_.submit([this, ended] {
    const Context::Current current(context_);
    driver().cuEventSynchronize(ended);
  });
  const llvm::scope_exit join([&] { sleeper_.wait(slept->ticket); });
  // An error may also end the kernel early, so NCCL is asked once more after it has ended.
  bool has_ended = false;
  wait_until(
      [&](Nccl::Status) { return std::exchange(has_ended, sleeper_.has_finished(slept->ticket)); },
      /*asks_during_call=*/false);
  if (const std::exception_ptr failure = slept->failure()) std::rethrow_exception(failure);
}

void NcclGroup::wait_until(const std::function<bool(Nccl::Status)>& is_done,
                           bool asks_during_call) try {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  for (;;) {
    Nccl::Status status = kInProgress;
    {
      const std::scoped_lock lock(mutex_);
      if (ranks_ == nullptr) fail("it was aborted");
      if (asks_during_call || !is_in_call_) nccl().get_error(ranks_, &status);
    }
    if (status != kInProgress) nccl().get_error.check(status);
    if (is_done(status)) return;
    const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
    if (transport().is_abandoned) fail("its group has failed");
    if (waited > transport().timeout)
      fail("a rank has not answered in {} ms", transport().timeout.count());
    std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 64, 1ms));
  }
} catch (const Error&) {
  abort();
  throw;
}

void NcclGroup::abort() {
  const std::scoped_lock lock(mutex_);
  if (ranks_ != nullptr) std::ignore = nccl().abort.attempt(std::exchange(ranks_, nullptr));
}

}  // namespace tarry::runtime::cuda
