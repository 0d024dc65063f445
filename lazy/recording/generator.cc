#include "lazy/recording/generator.h"

#include <mutex>
#include <utility>

namespace tarry::lazy {
namespace {

std::mutex mutex;
RandomState shared;
thread_local std::optional<RandomState> replayed;

RandomState& current() { return replayed ? *replayed : shared; }

}  // namespace

RandomState random_state() {
  const std::scoped_lock lock(mutex);
  return current();
}

void set_random_state(RandomState state) {
  const std::scoped_lock lock(mutex);
  current() = state;
}

RandomState take_random_states(uint64_t count) {
  const std::scoped_lock lock(mutex);
  const RandomState first = current();
  current().counter += count;
  return first;
}

ReplayedRandomness::ReplayedRandomness(RandomState state)
    : outer_(std::exchange(replayed, state)) {}
ReplayedRandomness::~ReplayedRandomness() { replayed = outer_; }

}  // namespace tarry::lazy
