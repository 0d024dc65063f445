#pragma once

#include <atomic>
#include <memory>

namespace tarry::lazy {

/// Ops of one thread that take effect together or not at all, such as a backward pass or an
/// optimizer's step. If a cut must drop one of them, it drops the others too.
struct Transaction : std::enable_shared_from_this<Transaction> {
  /// Null unless this thread is in one.
  static Transaction*& current() {
    static constinit thread_local Transaction* transaction = nullptr;
    return transaction;
  }

  /// A front end that cannot be sure to end a transaction sets this only once it has.
  std::atomic<bool> is_binding = true;
  std::atomic<bool> is_dropped = false;
};

/// What this thread records meanwhile is one transaction, or a part of the one that it is in.
class TransactionScope {
 public:
  TransactionScope() : own_(std::make_shared<Transaction>()) {
    if (Transaction::current() == nullptr) Transaction::current() = own_.get();
  }
  ~TransactionScope() { end(); }
  TransactionScope(const TransactionScope&) = delete;
  TransactionScope& operator=(const TransactionScope&) = delete;

  void end() const {
    if (Transaction::current() == own_.get()) Transaction::current() = nullptr;
  }

  Transaction& transaction() const { return *own_; }

 private:
  std::shared_ptr<Transaction> own_;
};

}  // namespace tarry::lazy
