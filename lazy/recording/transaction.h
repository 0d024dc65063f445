#pragma once

#include <atomic>
#include <memory>

#include "lazy/recording/failure.h"

namespace tarry::lazy {

/// Ops of one thread that take effect together or not at all, such as a backward pass or an
/// optimizer's step. If a cut must drop one of them, it drops the others that have not yet run.
struct Transaction : std::enable_shared_from_this<Transaction> {
  /// Null unless this thread is in one. Its address tells the threads apart.
  static Transaction*& current() {
    static constinit thread_local Transaction* transaction = nullptr;
    return transaction;
  }

  void drop(const FailureRef& cause) {
    if (is_dropped) return;
    failure = cause;
    is_dropped = true;
  }

  /// Whether it is a backward pass or an optimizer's step, and not just a part of one op.
  bool follows_forward = true;
  /// No other transaction has it, and none has zero.
  const uint64_t number = [] {
    static std::atomic<uint64_t> last = 0;
    return ++last;
  }();
  /// Why it was dropped. It is set once, before `is_dropped` is.
  FailureRef failure;
  std::atomic<bool> is_dropped = false;
};

/// What this thread records meanwhile is one transaction, or a part of the one that it is in.
class TransactionScope {
 public:
  /// For the writes of one op of a forward pass.
  struct OfOneOp {};

  explicit TransactionScope(OfOneOp) : TransactionScope() {
    if (own_) own_->follows_forward = false;
  }
  TransactionScope() {
    if (Transaction::current() != nullptr) return;
    own_ = std::make_shared<Transaction>();
    Transaction::current() = own_.get();
  }
  ~TransactionScope() {
    if (own_) Transaction::current() = nullptr;
  }
  TransactionScope(const TransactionScope&) = delete;
  TransactionScope& operator=(const TransactionScope&) = delete;

 private:
  std::shared_ptr<Transaction> own_;
};

}  // namespace tarry::lazy
