#include "runtime/cuda/nccl_group.h"

#include <future>
#include <utility>

namespace tarry::runtime::cuda {
namespace {

using graph::Op;

/// By graph::Collective::Reduction.
constexpr std::array kReductions = {Nccl::Reduction::Sum, Nccl::Reduction::Product,
                                    Nccl::Reduction::Min, Nccl::Reduction::Max};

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
  guarded("joining the group", [&] {
    if (transport().rank == 0) library.get_id(&id);
    transport().run(
        {.form = {.op = Op::Broadcast}, .count = std::ssize(id.bytes), .data = id.bytes.data()});
    agree("joining the group", next_tag());
    library.join(&ranks_, transport().size, id, transport().rank);
  });
}

NcclGroup::~NcclGroup() {
  if (ranks_ == nullptr) return;
  clean_up([this] {
    const Context::Current current(context_);
    // Destroying it is a collective, too, which the others may never come to.
    (has_failed() ? nccl().abort : nccl().destroy)(ranks_);
  });
}

std::shared_ptr<CUevent_st> NcclGroup::event_after(CUstream stream) const {
  CUevent handle = nullptr;
  driver().cuEventCreate(&handle, CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC);
  Owned<CUevent> event = context_.own(handle, driver().cuEventDestroy);
  driver().cuEventRecord(handle, stream);
  return event;
}

Group::Pending NcclGroup::start(const Call& call, graph::Word tag, void* stream) {
  const std::string what = call.form.text(call.dtype, call.count);
  std::shared_ptr<CUevent_st> ended;
  try {
    guarded(what, [&] {
      agree(what, tag);
      driver().cuStreamWaitEvent(stream_.get(), event_after(static_cast<CUstream>(stream)).get(),
                                 CU_EVENT_WAIT_DEFAULT);
      enqueue(call);
      ended = event_after(stream_.get());
    });
  } catch (const Error&) {
    // Those that are under way will no longer be watched.
    abort();
    throw;
  }
  Pending pending = post(what, [this, ended] { watch(ended.get()); });
  pending.event = ended;
  return pending;
}

void NcclGroup::enqueue(const Call& call) {
  const std::scoped_lock lock(mutex_);
  if (ranks_ == nullptr) fail("an earlier one was aborted");
  const int64_t piece = call.bytes() / transport().size;
  std::byte* const own = call.data + transport().rank * piece;
  const graph::Word parameter = call.form.parameter;
  switch (call.form.op) {
    case Op::AllReduce:
      return nccl().all_reduce(call.data, call.data, call.count, type_of(call.dtype),
                               kReductions.at(parameter), ranks_, stream_.get());
    case Op::AllGather:
      return nccl().all_gather(own, call.data, piece, Nccl::Type::UInt8, ranks_, stream_.get());
    case Op::Broadcast:
      return nccl().broadcast(call.data, call.data, call.bytes(), Nccl::Type::UInt8,
                              static_cast<int>(parameter), ranks_, stream_.get());
    default:
      // In place, NCCL leaves a rank's share in its own piece.
      nccl().reduce_scatter(call.data, own, call.count / transport().size, type_of(call.dtype),
                            kReductions.at(parameter), ranks_, stream_.get());
      if (own == call.data) return;
      driver().cuMemcpyDtoDAsync(std::bit_cast<CUdeviceptr>(call.data),
                                 std::bit_cast<CUdeviceptr>(own), piece, stream_.get());
  }
}

void NcclGroup::abort() {
  const std::scoped_lock lock(mutex_);
  if (ranks_ != nullptr) std::ignore = nccl().abort.attempt(std::exchange(ranks_, nullptr));
}

void NcclGroup::watch(CUevent ended) {
  constexpr std::chrono::milliseconds kBetweenChecks(50);
  const auto deadline = std::chrono::steady_clock::now() + transport().timeout;
  std::future<void> waiting = std::async(std::launch::async, [&] {
    const Context::Current current(context_);
    driver().cuEventSynchronize(ended);
  });
  try {
    // An error may also end the kernel early, so there is a check after the last wait.
    for (bool has_ended = false; !has_ended;) {
      has_ended = waiting.wait_for(kBetweenChecks) == std::future_status::ready;
      const std::scoped_lock lock(mutex_);
      if (ranks_ == nullptr) fail("it was aborted");
      Nccl::Status status{};
      nccl().get_error(ranks_, &status);
      nccl().get_error.check(status);
      if (!has_ended && std::chrono::steady_clock::now() > deadline)
        fail("a rank has not answered in {} ms", transport().timeout.count());
    }
    waiting.get();
  } catch (const Error&) {
    abort();
    throw;
  }
}

}  // namespace tarry::runtime::cuda
