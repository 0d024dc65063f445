#include "lazy/recording/failure.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "support/process.h"
#include "support/warning.h"

namespace tarry::lazy {
namespace {

/// A loop that never reads must not pile them up.
constexpr size_t kMaxListed = 64;

std::atomic<int64_t> alive = 0;

struct Unreported {
  std::mutex mutex;
  std::vector<FailureRef> failures;
};

/// It is never destroyed, because it is read at exit.
Unreported& listed() {
  static auto& list = *new Unreported();
  return list;
}

/// Null if there is none.
FailureRef first_listed(const auto& is_wanted) {
  const std::scoped_lock lock(listed().mutex);
  const auto found = std::ranges::find_if(listed().failures, is_wanted);
  return found != listed().failures.end() ? *found : nullptr;
}

}  // namespace

Failure::Failure(std::exception_ptr error, std::thread::id thread)
    : error_(std::move(error)), thread_(thread) {
  ++alive;
}

Failure::~Failure() { --alive; }

FailureRef Failure::unreported(std::exception_ptr error, std::thread::id thread) {
  static std::once_flag watching;
  std::call_once(watching, [] { on_exit(print_unreported, nullptr); });
  auto failure = std::make_shared<Failure>(std::move(error), thread);
  const std::scoped_lock lock(listed().mutex);
  if (listed().failures.size() < kMaxListed) listed().failures.push_back(failure);
  return failure;
}

FailureRef Failure::reported(std::exception_ptr error) {
  auto failure = std::make_shared<Failure>(std::move(error), std::thread::id());
  *failure->is_reported_ = true;
  return failure;
}

void Failure::report() {
  const std::exception_ptr error = error_;
  if (!is_reported_->exchange(true)) {
    const std::scoped_lock lock(listed().mutex);

    std::erase_if(listed().failures, [](const FailureRef& each) { return each->is_reported(); });
  }
  std::rethrow_exception(error);
}

void Failure::join(const Failure& earlier) {
  if (is_reported() || earlier.is_reported() || is_reported_ == earlier.is_reported_) return;
  const std::scoped_lock lock(listed().mutex);
  is_reported_ = earlier.is_reported_;
  std::erase_if(listed().failures, [&](const FailureRef& each) { return each.get() == this; });
}

void Failure::report_own() {
  const auto is_own = [](const FailureRef& each) {
    return each->thread_ == std::this_thread::get_id();
  };
  if (const FailureRef own = first_listed(is_own)) own->report();
}

bool Failure::any_unreported() {
  const std::scoped_lock lock(listed().mutex);
  return !listed().failures.empty();
}

bool Failure::any() { return alive > 0; }

void Failure::print_unreported(int status, void*) {
  if (is_forked() || !any_unreported()) return;
  while (const FailureRef first = first_listed([](const FailureRef&) { return true; })) {
    try {
      first->report();
    } catch (const std::exception& error) {
      warn("an error was never raised, because nothing that depends on it was read: {}",
           error.what());
    }
  }
  // The GNU C library lets a handler call exit() again, and goes on with the handlers that remain.
  if (status == 0) std::exit(EXIT_FAILURE);
}

}  // namespace tarry::lazy
