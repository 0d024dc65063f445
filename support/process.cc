#include "support/process.h"

#include <utility>

#include <pthread.h>

namespace tarry {
namespace {

bool forked = false;
thread_local void (*interruption)() = nullptr;

}  // namespace

void watch_for_forks() {
  [[maybe_unused]] static const int watching =
      pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

bool is_forked() { return forked; }

Interruptible::Interruptible(void (*check)()) : outer_(std::exchange(interruption, check)) {}
Interruptible::~Interruptible() { interruption = outer_; }

void Interruptible::check() {
  if (interruption != nullptr) interruption();
}

}  // namespace tarry
