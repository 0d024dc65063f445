#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <thread>

namespace tarry::lazy {

/// Why some recorded work was dropped. Every storage that the work would have given a value holds
/// it, and it is *reported* when it is first thrown to the user. One that never is, is printed at
/// exit and fails the process.
class Failure {
 public:
  /// `thread` recorded the op that failed.
  static std::shared_ptr<Failure> unreported(std::exception_ptr error, std::thread::id thread);
  /// For a failure that the cut itself throws.
  static std::shared_ptr<Failure> reported(std::exception_ptr error);

  Failure(std::exception_ptr error, std::thread::id thread);
  ~Failure();
  Failure(const Failure&) = delete;
  Failure& operator=(const Failure&) = delete;

  bool is_reported() const { return *is_reported_; }
  [[noreturn]] void report();

  /// Makes this new failure a part of an earlier one, so that to report either is to report both.
  /// Eager execution would have stopped at the first, and the user must be told only once.
  void join(const Failure& earlier);

  /// Reports the first failure of this thread's ops that has not been reported, if there is one.
  static void report_own();
  static bool any_unreported();
  /// Whether there is any at all, so that a storage may lack its value.
  static bool any();

 private:
  static void print_unreported(int status, void*);

  std::exception_ptr error_;
  std::thread::id thread_;
  std::shared_ptr<std::atomic<bool>> is_reported_ = std::make_shared<std::atomic<bool>>(false);
};

using FailureRef = std::shared_ptr<Failure>;

}  // namespace tarry::lazy
