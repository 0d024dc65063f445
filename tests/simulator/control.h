#pragma once

// What a test can ask of the simulated GPU. Implemented in its libcuda.so.1; every function here is
// safe to call from any thread, and before cuInit.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace simulator {

/// What kernels moved in one direction through global memory. Counted when a kernel runs, so wait
/// for the stream first. Copies, fills and matmuls are not included.
struct Traffic {
  /// Summed over threads.
  uint64_t bytes = 0;
  /// The 32-byte sectors that each warp-level access touches, summed over accesses.
  uint64_t sectors = 0;
  /// The different sectors that each launch touches, summed over launches.
  uint64_t distinct_sectors = 0;
};

/// Matmuls, by the dtype of their operands.
struct MatmulCounts {
  uint64_t float32 = 0;
  uint64_t bfloat16 = 0;
  uint64_t float16 = 0;

  bool operator==(const MatmulCounts&) const = default;
};

struct Counters {
  /// Calls into any library but NCCL, by name without a version: "cuMemAlloc", "cublasLtMatmul".
  std::map<std::string, uint64_t, std::less<>> calls;
  /// Kernels and matmuls put on a stream directly: neither captured nor replayed.
  uint64_t launches = 0;
  uint64_t graph_launches = 0;
  /// Host-to-device copies put on a stream, directly or by a graph.
  uint64_t uploads = 0;
  /// Successful calls of cuMemAlloc and cuMemHostAlloc.
  uint64_t allocations = 0;
  /// Synchronize calls, copies to pageable memory, and waits for an event that was not complete.
  uint64_t host_waits = 0;
  /// Successful calls of cublasLtMatmul, captured ones included.
  MatmulCounts matmul_calls;
  /// Matmuls that have run, directly or in a graph, so wait for the stream first.
  MatmulCounts matmul_runs;
  /// Epilogues that cuBLASLt's heuristic turned down, and calls that cublasLtMatmul did.
  uint64_t matmul_refusals = 0;
  Traffic loads;
  Traffic stores;

  uint64_t calls_to(std::string_view function) const {
    const auto found = calls.find(function);
    return found == calls.end() ? 0 : found->second;
  }
};

Counters counters();
void reset_counters();

/// Makes the `nth` next call of `function` (1 is the very next) do nothing and return `status`, a
/// value of that library's status type. An empty name counts the calls of every function.
void fail_call(std::string_view function, int status, uint64_t nth = 1);
/// Forgets the failures that have not happened yet, and returns how many there were.
size_t cancel_failures();

/// Sets the memory of each device, in bytes, and returns what it was.
size_t set_memory_limit(size_t bytes);

/// While set, cuBLASLt's heuristic finds no algorithm for a matmul that has an epilogue.
void refuse_epilogues(bool refuse);

/// The calls to which cublasLtMatmul answers CUBLAS_STATUS_NOT_SUPPORTED, though the heuristic gave
/// their algorithm. A refused call queues nothing, and does not spoil a capture.
struct MatmulRefusals {
  static constexpr uint32_t kAll = std::numeric_limits<uint32_t>::max();

  /// Those with one of the first so many of the heuristic's results. It has four.
  uint32_t first_algorithms = 0;
  /// Those with an epilogue.
  bool epilogues = false;
};

/// Holds until the next call. `{}` refuses nothing.
void refuse_matmuls(MatmulRefusals refusals);

/// Sets whether a matmul that may use TensorFloat-32 does, and returns what it was.
bool use_tf32(bool use);

enum class Fault : uint8_t {
  kUnknownInstruction,
  kOutOfBounds,
  kMisaligned,
  kSharedRace,
  kGlobalRace,
  /// Two pieces of work, or one and the host, touch the same bytes with no wait between them.
  kStreamRace,
  /// A barrier or shuffle that some of its threads cannot reach.
  kDivergence,
  kTrap,
  kLaunchLimit,
  kIllegalCapture,
  /// A breach of cuBLASLt's rules for layouts, alignment or workspace.
  kMatmulRule,
  /// Any other misuse of an API: a dead handle, a missing context, a double free.
  kMisuse,
};

struct Violation {
  Fault fault;
  std::string message;
};

/// Returns the violations since the last call. If there are any, it clears the sticky error and
/// drops the work that is still pending. A process that ends with a violation that nobody took
/// exits with a failure.
std::vector<Violation> take_violations();

/// The PTX of each module that is loaded now, oldest first.
std::vector<std::string> loaded_ptx();

// These are for Python's ctypes. A dtype is "float32", "bfloat16" or "float16", and any other
// counts as -1.
extern "C" {
int64_t simulator_matmul_calls(const char* dtype);
int64_t simulator_matmul_runs(const char* dtype);
void simulator_reset_counters();
}

}  // namespace simulator
