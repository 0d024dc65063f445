#include "tests/simulator/control.h"

#include <mutex>
#include <utility>

#include "tests/simulator/driver/driver.h"

namespace simulator {
namespace {

template <class Body>
auto with_driver(Body body) {
  Driver& driver = Driver::instance();
  const std::scoped_lock lock(driver.mutex);
  return body(driver);
}

int64_t count_of(const MatmulCounts& counts, std::string_view dtype) {
  if (dtype == "float32") return counts.float32;
  if (dtype == "bfloat16") return counts.bfloat16;
  if (dtype == "float16") return counts.float16;
  return -1;
}

}  // namespace

Counters counters() {
  return with_driver([](Driver& driver) { return driver.ledger.counters; });
}

void reset_counters() {
  with_driver([](Driver& driver) { driver.ledger.counters = {}; });
}

void fail_call(std::string_view function, int status, uint64_t nth) {
  with_driver([&](Driver& driver) {
    driver.ledger.failures.push_back({std::string(function), status, nth});
  });
}

size_t cancel_failures() {
  return with_driver(
      [](Driver& driver) { return std::exchange(driver.ledger.failures, {}).size(); });
}

size_t set_memory_limit(size_t bytes) {
  return with_driver(
      [&](Driver& driver) { return std::exchange(driver.settings.memory_bytes, bytes); });
}

void refuse_epilogues(bool refuse) {
  with_driver([&](Driver& driver) { driver.ledger.refuses_epilogues = refuse; });
}

void refuse_matmuls(MatmulRefusals refusals) {
  with_driver([&](Driver& driver) { driver.ledger.matmul_refusals = refusals; });
}

bool use_tf32(bool use) {
  return with_driver(
      [&](Driver& driver) { return std::exchange(driver.settings.uses_tf32, use ? 1 : 0) != 0; });
}

std::vector<Violation> take_violations() {
  return with_driver([](Driver& driver) {
    // On a GPU, nothing that was queued behind a fault ever runs.
    if (driver.ledger.sticky_status != CUDA_SUCCESS) {
      driver.timeline.complete(driver.timeline.pending());
    }
    driver.ledger.sticky_status = CUDA_SUCCESS;
    return std::exchange(driver.ledger.violations, {});
  });
}

std::vector<std::string> loaded_ptx() {
  return with_driver([](Driver& driver) {
    std::vector<std::string> texts;
    for (const auto& [handle, module] : driver.modules) {
      texts.push_back(module.source);
    }
    return texts;
  });
}

int64_t simulator_matmul_calls(const char* dtype) {
  return count_of(counters().matmul_calls, dtype);
}
int64_t simulator_matmul_runs(const char* dtype) { return count_of(counters().matmul_runs, dtype); }
void simulator_reset_counters() { reset_counters(); }

}  // namespace simulator
