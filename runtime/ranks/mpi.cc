// Open MPI is loaded at run time, and its header is not needed: each of its handles is a pointer,
// and each constant one is the address of a symbol.

#include "runtime/ranks/mpi.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <thread>

#include <dlfcn.h>

#include "graph/fail.h"
#include "runtime/settings.h"

namespace tarry::runtime {
namespace {

using Handle = void*;

constexpr int kThreadMultiple = 3;
constexpr size_t kMaxErrorString = 256;

/// By graph::Collective::Reduction.
constexpr std::array kReductions = {"ompi_mpi_op_sum", "ompi_mpi_op_prod", "ompi_mpi_op_min",
                                    "ompi_mpi_op_max"};

/// A request that has been given up cannot be cancelled. Any later call could hang, or complete it
/// into memory that has been freed.
std::atomic<bool> gave_up = false;

void refuse_after_giving_up() {
  if (gave_up) fail("MPI cannot be used again after a collective has timed out or failed in it");
}

void* symbol(const std::string& name) {
  // Its plug-ins look for its symbols among the global ones.
  static void* const library = [] {
    void* handle = dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);
    if (handle == nullptr) fail("Open MPI is missing ({})", dlerror());
    return handle;
  }();
  // A program that links to it has copies of its objects, and those are the ones in use.
  void* address = dlsym(RTLD_DEFAULT, name.c_str());
  if (address == nullptr) address = dlsym(library, name.c_str());
  if (address == nullptr) fail("Open MPI has no {}", name);
  return address;
}

/// The arguments must have the very types of the function's.
template <typename... Arguments>
int attempt(const char* function, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(symbol(function))(arguments...);
}

template <typename... Arguments>
void mpi(const char* function, Arguments... arguments) {
  const int status = attempt(function, arguments...);
  if (status == 0) return;
  std::array<char, kMaxErrorString> text{};
  int length = 0;
  attempt("MPI_Error_string", status, text.data(), &length);
  fail("{} failed with {}", function, text.data());
}

int ask(const char* function, auto... arguments) {
  int answer = 0;
  mpi(function, arguments..., &answer);
  return answer;
}

void initialize() {
  if (ask("MPI_Initialized") == 0) {
    ask("MPI_Init_thread", Handle(), Handle(), kThreadMultiple);
    // A rank that fails leaves without a word, which makes mpirun end the others at once.
    on_exit(
        [](int status, void*) {
          if (status == 0 && !gave_up) attempt("MPI_Finalize");
        },
        nullptr);
  }
  if (ask("MPI_Query_thread") < kThreadMultiple)
    fail("ProcessGroup: MPI must be initialised with MPI_THREAD_MULTIPLE");
}

Handle type_of(Dtype dtype) {
  if (graph::is_float(dtype))
    return symbol(dtype == kFloat32 ? "ompi_mpi_float" : "ompi_mpi_double");
  return symbol(fmt::format("ompi_mpi_{}_t", dtype));
}

int counted(int64_t count) {
  if (count > INT32_MAX) fail("MPI carries at most {} items at once, not {}", INT32_MAX, count);
  return static_cast<int>(count);
}

class Mpi final : public Transport {
 public:
  Mpi(Handle ranks, std::chrono::milliseconds timeout)
      : Transport(ask("MPI_Comm_rank", ranks), ask("MPI_Comm_size", ranks), timeout),
        ranks_(ranks) {
    mpi("MPI_Comm_set_errhandler", ranks_, symbol("ompi_mpi_errors_return"));
  }

  ~Mpi() override {
    int finalized = 0;
    attempt("MPI_Finalized", &finalized);
    if (finalized == 0 && !gave_up) attempt("MPI_Comm_free", &ranks_);
  }

  void run(const Call& call) override {
    refuse_after_giving_up();
    Handle const request = start(call);
    try {
      wait_for(request);
    } catch (const Error&) {
      gave_up = true;
      throw;
    }
  }

 private:
  Handle start(const Call& call) const {
    const auto in_place = std::bit_cast<Handle>(uintptr_t{1});
    Handle const data = call.data;
    Handle request = nullptr;
    if (call.form.reduces()) {
      const bool scatters = call.form.op == graph::Op::ReduceScatter;
      mpi(scatters ? "MPI_Ireduce_scatter_block" : "MPI_Iallreduce", in_place, data,
          counted(scatters ? call.count / size : call.count), type_of(call.dtype),
          symbol(kReductions.at(call.form.parameter)), ranks_, &request);
      return request;
    }
    Handle const word = symbol(fmt::format("ompi_mpi_uint{}_t", 8 * graph::info(call.dtype).bytes));
    if (call.form.op == graph::Op::AllGather) {
      mpi("MPI_Iallgather", in_place, 0, word, data, counted(call.count / size), word, ranks_,
          &request);
    } else {
      mpi("MPI_Ibcast", data, counted(call.count), word, counted(call.form.parameter), ranks_,
          &request);
    }
    return request;
  }

  /// MPI moves data only while it is asked. Between bursts of asking, the kernels get the core.
  void wait_for(Handle request) const {
    using namespace std::chrono_literals;
    constexpr int kBurst = 32;
    const auto test = reinterpret_cast<int (*)(Handle*, int*, void*)>(symbol("MPI_Test"));
    const auto start = std::chrono::steady_clock::now();
    for (int done = 0;; refuse_after_giving_up()) {
      for (int i = 0; i < kBurst; ++i) {
        if (const int status = test(&request, &done, nullptr); status != 0)
          fail("MPI_Test failed with error {}", status);
        if (done != 0) return;
      }
      const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
      if (waited > timeout) fail("a rank has not answered in {} ms", timeout.count());
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 64, 1ms));
    }
  }

  Handle ranks_;
};

}  // namespace

std::unique_ptr<Transport> open_mpi(std::chrono::milliseconds timeout) {
  if (Launch::from_environment().mpi_ranks == 1) return nullptr;
  refuse_after_giving_up();
  [[maybe_unused]] static const bool initialized = (initialize(), true);
  Handle ranks = nullptr;
  mpi("MPI_Comm_dup", symbol("ompi_mpi_comm_world"), &ranks);
  return std::make_unique<Mpi>(ranks, timeout);
}

}  // namespace tarry::runtime
