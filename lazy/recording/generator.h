#pragma once

#include <cstdint>
#include <optional>

namespace tarry::lazy {

/// Each random op takes the next counter, and each of its elements a block of its own under it.
struct RandomState {
  uint64_t seed = 0;
  uint64_t counter = 0;
};

/// What this thread's next random op would take.
RandomState random_state();
void set_random_state(RandomState state);
/// Takes it, and so many in all.
RandomState take_random_states(uint64_t count = 1);

/// While it lives, this thread draws again from an earlier state, and the process's does not move.
class ReplayedRandomness {
 public:
  explicit ReplayedRandomness(RandomState state);
  ~ReplayedRandomness();
  ReplayedRandomness(const ReplayedRandomness&) = delete;
  ReplayedRandomness& operator=(const ReplayedRandomness&) = delete;

 private:
  std::optional<RandomState> outer_;
};

}  // namespace tarry::lazy
