#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <thread>

namespace tarry::lazy {

/// Why some recorded work was dropped. Every storage that the work would have given a value holds
/// it, and it is *reported* when it is first thrown to the user. One that never is, is printed at
/// exit and fails the process.
class Failure {
 public:
  /// Which mistake it is. Backward checks an index again, and the user must be told only once.
  struct Cause {
    int64_t value = 0;
    int64_t limit = 0;
    /// The thread that recorded the op, or none if the op has no line of the user's.
    std::thread::id thread;
  };

  static std::shared_ptr<Failure> unreported(std::exception_ptr error, const Cause& cause);
  /// For a failure that the cut itself throws.
  static std::shared_ptr<Failure> reported(std::exception_ptr error);

  Failure(std::exception_ptr error, const Cause& cause);
  ~Failure();
  Failure(const Failure&) = delete;
  Failure& operator=(const Failure&) = delete;

  bool is_reported() const { return is_reported_; }
  [[noreturn]] void report();

  /// Reports the first failure of this thread's ops that has not been reported, if there is one.
  static void report_own();
  static bool any_unreported();
  /// Whether there is any at all, so that a storage may lack its value.
  static bool any();

 private:
  static void print_unreported(int status, void*);

  std::exception_ptr error_;
  Cause cause_;
  std::atomic<bool> is_reported_ = false;
};

using FailureRef = std::shared_ptr<Failure>;

}  // namespace tarry::lazy
