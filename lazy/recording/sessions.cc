#include "lazy/recording/sessions.h"

#include <atomic>
#include <exception>
#include <mutex>

#include "engine/backends.h"
#include "graph/fail.h"
#include "support/despite_errors.h"
#include "support/process.h"

namespace tarry::lazy {
namespace {

/// The list only grows, at its head, so it is read with no lock.
struct Entry {
  Session session;
  Entry* next;
};

std::atomic<Entry*> newest = nullptr;

Session* find(Device device) {
  for (Entry* entry = newest; entry != nullptr; entry = entry->next) {
    if (entry->session.place() == device) return &entry->session;
  }
  return nullptr;
}

engine::Setup setup() {
  // One for all devices, so that trouble with it is one warning.
  static const auto disk = std::make_shared<cache::DiskCache>(settings().cache);
  static const auto kernels = std::make_shared<lowering::KernelCache>();
  return {.options = {.donate = settings().donate},
          .disk = settings().cache.enabled ? disk : nullptr,
          .kernels = kernels,
          .explain = settings().explain};
}

}  // namespace

void refuse_after_fork() {
  if (is_forked())
    fail("Tarry cannot be used after fork() by a process that had used it; start the child afresh");
}

const Settings& settings() {
  static const Settings read = Settings::from_environment();
  return read;
}

Session& session_of(Device device) {
  refuse_after_fork();
  if (Session* session = find(device)) return *session;
  watch_for_forks();
  static std::mutex starting;
  const std::scoped_lock lock(starting);
  if (find(device) == nullptr) {
    auto* entry = new Entry{.session = {device, engine::open_device(device, settings()), setup()},
                            .next = newest};
    entry->session.lock()->set_memory_limit(settings().memory_limit);
    newest = entry;
  }
  return *find(device);
}

void for_each_session(const std::function<void(Session&)>& action) {
  refuse_after_fork();
  std::vector<Session*> sessions;
  for (Entry* entry = newest; entry != nullptr; entry = entry->next)
    sessions.push_back(&entry->session);
  for_each_despite_errors(sessions, [&](Session* session) { action(*session); });
}

std::atomic<int64_t>& mark_steps() {
  static std::atomic<int64_t> count = 0;
  return count;
}

}  // namespace tarry::lazy
