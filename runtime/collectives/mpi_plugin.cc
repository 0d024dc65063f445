#include "runtime/collectives/mpi_plugin.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <thread>

#include <mpi.h>

#include "graph/fail.h"

namespace tarry::runtime {
namespace {

/// MPI cannot cancel a collective. Once one has been given up, any later call could hang, or
/// complete it into memory that has been freed.
std::atomic<bool> gave_up = false;

void refuse_after_giving_up() {
  if (gave_up) fail("MPI cannot be used again after a collective has timed out or failed in it");
}

void check(const char* function, int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail("{} failed with {}", function, text.data());
}

#define TARRY_MPI(function, ...) check(#function, function(__VA_ARGS__))

void initialize() {
  int is_initialized = 0;
  int threading = MPI_THREAD_SINGLE;
  TARRY_MPI(MPI_Initialized, &is_initialized);
  if (is_initialized == 0) {
    TARRY_MPI(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_MULTIPLE, &threading);
    // A rank that fails exits without finalizing, which makes mpirun end the others at once.
    on_exit(
        [](int status, void*) {
          if (status == 0 && !gave_up) MPI_Finalize();
        },
        nullptr);
  }
  TARRY_MPI(MPI_Query_thread, &threading);
  if (threading < MPI_THREAD_MULTIPLE)
    fail("ProcessGroup: MPI must be initialised with MPI_THREAD_MULTIPLE");
}

MPI_Op operation_of(const graph::Collective& form) {
  // The order is that of graph::Collective::Reduction.
  const std::array<MPI_Op, 4> operations = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX};
  return operations.at(form.parameter);
}

MPI_Datatype type_to_reduce(Dtype dtype) {
  switch (dtype) {
    case kUInt8:
      return MPI_UINT8_T;
    case kInt8:
      return MPI_INT8_T;
    case kInt16:
      return MPI_INT16_T;
    case kInt32:
      return MPI_INT32_T;
    case kInt64:
      return MPI_INT64_T;
    case kFloat32:
      return MPI_FLOAT;
    case kFloat64:
      return MPI_DOUBLE;
    default:
      fail("MPI cannot reduce {}", dtype);
  }
}

/// An element that is only moved travels as an unsigned integer of its width.
MPI_Datatype type_to_move(Dtype dtype) {
  switch (graph::info(dtype).bytes) {
    case 1:
      return MPI_UINT8_T;
    case 2:
      return MPI_UINT16_T;
    case 4:
      return MPI_UINT32_T;
    case 8:
      return MPI_UINT64_T;
    default:
      fail("MPI cannot move {}", dtype);
  }
}

int counted(int64_t count) {
  if (count > INT32_MAX) fail("MPI carries at most {} items at once, not {}", INT32_MAX, count);
  return static_cast<int>(count);
}

class Mpi final : public Transport {
 public:
  /// It takes over `ranks`.
  Mpi(MPI_Comm ranks, int rank, int size, std::chrono::milliseconds timeout)
      : Transport(rank, size, timeout), ranks_(ranks) {}

  ~Mpi() override {
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (finalized == 0 && !gave_up) MPI_Comm_free(&ranks_);
  }

  void run(const Call& call) override {
    refuse_after_giving_up();
    wait_for({start(call)});
  }

  void pass(const Messages& messages, Channel channel) override {
    refuse_after_giving_up();
    std::vector<MPI_Request> requests;
    for (const auto& [peer, bytes] : messages.received)
      TARRY_MPI(MPI_Irecv, bytes.data(), counted(std::ssize(bytes)), MPI_BYTE, peer, channel,
                ranks_, &requests.emplace_back());
    for (const auto& [peer, bytes] : messages.sent)
      TARRY_MPI(MPI_Isend, bytes.data(), counted(std::ssize(bytes)), MPI_BYTE, peer, channel,
                ranks_, &requests.emplace_back());
    wait_for(std::move(requests));
    // Alarms that have been settled would pile up.
    if (channel == kDescriptions) last_alarm();
  }

  void raise_alarm(int64_t number) override {
    refuse_after_giving_up();
    std::vector<MPI_Request> requests;
    for (int peer = 0; peer < size; ++peer) {
      if (peer != rank)
        TARRY_MPI(MPI_Isend, &number, 1, MPI_INT64_T, peer, kAlarms, ranks_,
                  &requests.emplace_back());
    }
    wait_for(std::move(requests));
  }

  int64_t last_alarm() override {
    refuse_after_giving_up();
    for (;;) {
      int has_one = 0;
      MPI_Message message = MPI_MESSAGE_NULL;
      TARRY_MPI(MPI_Improbe, MPI_ANY_SOURCE, kAlarms, ranks_, &has_one, &message,
                MPI_STATUS_IGNORE);
      if (has_one == 0) return alarm_;
      int64_t number = 0;
      TARRY_MPI(MPI_Mrecv, &number, 1, MPI_INT64_T, &message, MPI_STATUS_IGNORE);
      alarm_ = std::max(alarm_, number);
    }
  }

 private:
  static constexpr int kAlarms = kChannels;

  MPI_Request start(const Call& call) const {
    MPI_Request request = MPI_REQUEST_NULL;
    if (call.form.op == graph::Op::AllReduce) {
      TARRY_MPI(MPI_Iallreduce, MPI_IN_PLACE, call.data, counted(call.count),
                type_to_reduce(call.dtype), operation_of(call.form), ranks_, &request);
    } else if (call.form.op == graph::Op::ReduceScatter) {
      TARRY_MPI(MPI_Ireduce_scatter_block, call.data, call.received, counted(call.received_count),
                type_to_reduce(call.dtype), operation_of(call.form), ranks_, &request);
    } else if (call.form.op == graph::Op::AllGather) {
      MPI_Datatype type = type_to_move(call.dtype);
      TARRY_MPI(MPI_Iallgather, call.data, counted(call.count), type, call.received,
                counted(call.count), type, ranks_, &request);
    } else {
      TARRY_MPI(MPI_Ibcast, call.data, counted(call.count), type_to_move(call.dtype),
                counted(call.form.parameter), ranks_, &request);
    }
    return request;
  }

  /// MPI moves data only while it is polled. This polls in bursts, and sleeps between them so that
  /// kernels get the core.
  void wait_for(std::vector<MPI_Request> requests) const try {
    using namespace std::chrono_literals;
    constexpr int kBurst = 32;
    const auto start = std::chrono::steady_clock::now();
    for (int done = 0;; refuse_after_giving_up()) {
      for (int i = 0; i < kBurst; ++i) {
        TARRY_MPI(MPI_Testall, counted(std::ssize(requests)), requests.data(), &done,
                  MPI_STATUSES_IGNORE);
        if (done != 0) return;
      }
      const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
      if (is_abandoned) fail("its group has failed");
      if (waited > timeout) fail("a rank has not answered in {} ms", timeout.count());
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 64, 1ms));
    }
  } catch (const Error&) {
    gave_up = true;
    throw;
  }

  MPI_Comm ranks_;
  int64_t alarm_ = -1;
};

Transport* new_transport(std::chrono::milliseconds timeout) {
  refuse_after_giving_up();
  [[maybe_unused]] static const bool initialized = (initialize(), true);
  MPI_Comm ranks = MPI_COMM_NULL;
  int rank = 0;
  int size = 0;
  TARRY_MPI(MPI_Comm_dup, MPI_COMM_WORLD, &ranks);
  TARRY_MPI(MPI_Comm_set_errhandler, ranks, MPI_ERRORS_RETURN);
  TARRY_MPI(MPI_Comm_rank, ranks, &rank);
  TARRY_MPI(MPI_Comm_size, ranks, &size);
  return new Mpi(ranks, rank, size, timeout);
}

}  // namespace
}  // namespace tarry::runtime

tarry::runtime::Transport* tarry_new_mpi_transport(std::chrono::milliseconds timeout) {
  return tarry::runtime::new_transport(timeout);
}
