#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <utility>

namespace tarry::runtime {

/// How one piece of queued work ended.
class Completion {
 public:
  Completion(int stream, uint64_t ticket) : stream(stream), ticket(ticket) {}

  /// Set, before the ticket is reached, if what it wrote must not be used. Any thread may ask at
  /// any time.
  std::exception_ptr failure() const { return failed_ ? failure_ : nullptr; }

  /// Only its own stream calls this, and the first failure stands.
  void fail(std::exception_ptr failure) {
    if (failed_ || !failure) return;
    failure_ = std::move(failure);
    failed_ = true;
  }

  const int stream;
  /// Its place in the stream.
  const uint64_t ticket;

 private:
  std::exception_ptr failure_;
  std::atomic<bool> failed_ = false;
};

}  // namespace tarry::runtime
