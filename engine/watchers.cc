#include "engine/watchers.h"

#include <mutex>

#include "graph/fail.h"

namespace tarry::engine {
namespace {

std::mutex log_mutex;
std::shared_ptr<StepLog> active_log;

}  // namespace

Guards& guards() {
  thread_local Guards alive;
  return alive;
}

void start_step_log() {
  const std::scoped_lock lock(log_mutex);
  if (active_log) fail("Profile: another is being taken");
  active_log = std::make_shared<StepLog>();
}

void stop_step_log() {
  const std::scoped_lock lock(log_mutex);
  active_log.reset();
}

std::shared_ptr<StepLog> step_log() {
  const std::scoped_lock lock(log_mutex);
  return active_log;
}

}  // namespace tarry::engine
