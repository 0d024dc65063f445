#include "lazy/recording/sessions.h"

#include <atomic>
#include <exception>
#include <mutex>

#include "graph/fail.h"
#include "lazy/recording/despite_errors.h"
#include "runtime/cpu/cpu_device.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/process.h"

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

std::unique_ptr<runtime::Device> open(Device device) {
  return device.is_cuda() ? runtime::cuda::make_device(device.index(), settings().cuda_graphs)
                          : runtime::cpu::make_device(settings().threads);
}

Executables::Setup setup() {
  // One for all devices, so that trouble with it is one warning.
  static const auto disk = std::make_shared<runtime::cache::DiskCache>(settings().cache);
  return {.options = {.donate = settings().donate},
          .disk = settings().cache.enabled ? disk : nullptr,
          .explain = settings().explain};
}

}  // namespace

void refuse_after_fork() {
  if (runtime::is_forked())
    fail("Tarry cannot be used after fork() by a process that had used it; start the child afresh");
}

const runtime::Settings& settings() {
  static const runtime::Settings read = runtime::Settings::from_environment();
  return read;
}

Session& session_of(Device device) {
  refuse_after_fork();
  if (Session* session = find(device)) return *session;
  runtime::watch_for_forks();
  static std::mutex starting;
  const std::scoped_lock lock(starting);
  if (find(device) == nullptr) {
    newest = new Entry{.session = {device, open(device), setup()}, .next = newest};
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
