#pragma once

#include <cstdint>

#include "lazy/recording/session.h"
#include "lazy/recording/tensor_impl.h"

// What the layers above the recording need to know of a storage. A cut on another thread may change
// any of it, so each of these takes the lock.

namespace tarry::lazy {

/// False for an undefined tensor, and for one whose first step is known to have failed.
inline bool has_value(const Tensor& tensor) {
  if (!tensor.defined()) return false;
  const Session::Locked session = impl(tensor).session().lock();
  return impl(tensor).storage->has_value();
}

/// Whether its last write was dropped, and the user knows. Using it in an op forgets that.
inline bool was_dropped(const Tensor& tensor) {
  const Session::Locked session = impl(tensor).session().lock();
  const FailureRef& failure = impl(tensor).storage->failure;
  return failure && failure->is_reported();
}

/// Returns a new tensor, after saying that no rollback may leave it with the value that it has now.
inline Tensor as_uninitialized(Tensor tensor) {
  const Session::Locked session = impl(tensor).session().lock();
  impl(tensor).storage->starts_empty = true;
  return tensor;
}

/// For an op that makes its result by writing to it. No rollback may leave the result with a value
/// from before the last write.
inline void forget_drafts(const Tensor& result) {
  Storage& storage = *impl(result).storage;
  storage.session.lock()->recording(storage.stream).forget_drafts(storage);
}

/// Whether a part of the transaction has run, and has replaced the value that the tensor had.
inline bool is_overwritten_by(const Tensor& tensor, const Transaction& transaction) {
  const Session::Locked session = impl(tensor).session().lock();
  return impl(tensor).storage->overwritten_by == transaction.number;
}

/// For a new tensor that takes the place of another at once, and not through a recorded write.
inline Tensor as_replacement(Tensor tensor) {
  if (const Transaction* transaction = Transaction::current()) {
    const Session::Locked session = impl(tensor).session().lock();
    impl(tensor).storage->overwritten_by = transaction->number;
  }
  return tensor;
}

/// How many in-place writes its storage's value has had.
inline uint64_t write_count(const Tensor& tensor) {
  const Session::Locked session = impl(tensor).session().lock();
  return impl(tensor).storage->writes;
}

/// For a new tensor that goes on where a stored one left off.
inline void set_write_count(const Tensor& tensor, uint64_t writes) {
  const Session::Locked session = impl(tensor).session().lock();
  Storage& storage = *impl(tensor).storage;
  storage.writes = storage.ready_writes = writes;
}

inline bool offsets_vary(const Storage& storage) {
  const Session::Locked session = storage.session.lock();
  return storage.offsets_vary();
}

inline void let_offsets_vary(Storage& storage) {
  const Session::Locked session = storage.session.lock();
  storage.inherits_varying_offsets = true;
}

inline void set_name(const Tensor& tensor, std::string name) {
  const Session::Locked session = impl(tensor).session().lock();
  impl(tensor).storage->label = {.name = std::make_shared<std::string>(std::move(name))};
}

/// Names `tensor` after `owner`, which is on the same device.
inline void name_after(const Tensor& tensor, const TensorImpl& owner, const char* role) {
  const Session::Locked session = owner.session().lock();
  impl(tensor).storage->label = {.name = owner.storage->label.name, .role = role};
}

}  // namespace tarry::lazy
