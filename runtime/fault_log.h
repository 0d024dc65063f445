#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <utility>

namespace tarry::runtime {

/// What went wrong in a stream's finished work, until someone who waited for that work is told.
class FaultLog {
 public:
  void add(uint64_t ticket, std::exception_ptr fault) {
    if (faults_.size() == kMaxFaults) faults_.pop_back();
    faults_.push_back({.ticket = ticket, .failure = std::move(fault)});
  }

  /// Throws the first fault up to `ticket`, and forgets the others up to there.
  void report(uint64_t ticket) {
    if (faults_.empty() || faults_.front().ticket > ticket) return;
    const std::exception_ptr first = faults_.front().failure;
    std::erase_if(faults_, [&](const Fault& fault) { return fault.ticket <= ticket; });
    std::rethrow_exception(first);
  }

 private:
  /// A loop that never reads must not pile them up.
  static constexpr size_t kMaxFaults = 64;

  struct Fault {
    uint64_t ticket;
    std::exception_ptr failure;
  };

  std::deque<Fault> faults_;
};

}  // namespace tarry::runtime
