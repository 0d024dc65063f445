#pragma once

// What the runtime must know of the process around it.

namespace tarry {

/// From now on, a child of fork() knows that it has lost the devices' threads.
void watch_for_forks();
bool is_forked();

/// While it lives, this thread's long waits for the CPU's work call `check` now and then. It may
/// throw, which ends the wait and not the work.
class Interruptible {
 public:
  explicit Interruptible(void (*check)());
  ~Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;

  static void check();

 private:
  void (*outer_)();
};

}  // namespace tarry
