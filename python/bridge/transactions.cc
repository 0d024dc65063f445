#include "python/bridge/transactions.h"

#include <list>
#include <thread>

#include <c10/core/AutogradState.h>
#include <c10/util/ScopeExit.h>
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>

#include "lazy/recording/transaction.h"
#include "python/bridge/device.h"
#include "python/bridge/drafts.h"
#include "python/bridge/failures.h"
#include "python/bridge/interpreter.h"
#include "python/bridge/journal.h"
#include "python/bridge/storage.h"

namespace tarry::python {
namespace {

/// A transaction that has ended, and that a cut may yet drop.
struct Unsettled {
  std::shared_ptr<lazy::Transaction> transaction;
  Journal journal;
  std::thread::id thread = std::this_thread::get_id();

  /// A recording holds the transactions that it has a part of.
  bool has_run() const { return transaction.use_count() == 1 && !transaction->is_dropped; }
};

/// The latest is first. The GIL guards it, so it is never destroyed.
std::list<Unsettled>& unsettled() {
  static auto& list = *new std::list<Unsettled>();
  return list;
}

/// A backward pass or an optimizer's step, as a context manager. Within another it is a part of
/// that one.
class Transaction {
 public:
  /// Null unless this thread is in one.
  static Transaction* outermost() { return outermost_; }

  void begin() {
    if (outermost_ != nullptr) return;
    settle_transactions();
    end_era();
    scope_.emplace();
    outermost_ = this;
    // A transaction is one thread's. To record a backward pass here is also quicker than to hand
    // it to autograd's thread and back.
    c10::AutogradState& autograd = c10::AutogradState::get_tls_state();
    was_multithreaded_ = autograd.get_multithreading_enabled();
    autograd.set_multithreading_enabled(false);
  }

  /// Returns whether a check may yet fail under the optimizer's step.
  bool watch(const py::object& optimizer) {
    if (outermost_ != nullptr && outermost_ != this) return outermost_->watch(optimizer);
    const auto is_it = [&](const py::object& each) { return each.is(optimizer); };
    if (!is_started() || std::ranges::any_of(optimizers_, is_it)) return false;
    optimizers_.push_back(optimizer);
    is_in_doubt_ |= is_in_doubt();
    // A step that keeps more than numbers on the host reads its gradients first, and so learns of a
    // lack of memory for them before it changes anything.
    journal_.watch(optimizer, /*copies_all=*/is_in_doubt_);
    return is_in_doubt_;
  }

  void watch_data(const at::Tensor& tensor) {
    if (!optimizers_.empty()) journal_.watch_data(tensor);
  }

  void note_swap(const py::object& a, const py::object& b) {
    if (!optimizers_.empty()) journal_.note_swap(a, b);
  }

  /// Returns the optimizers that it watched.
  std::vector<py::object> end() try {
    if (outermost_ != this) return {};
    const auto leave = c10::make_scope_exit([&] {
      if (!journal_.is_empty()) {
        unsettled().push_front({.transaction = lazy::Transaction::current()->shared_from_this(),
                                .journal = std::exchange(journal_, {})});
      }
      c10::AutogradState::get_tls_state().set_multithreading_enabled(was_multithreaded_);
      outermost_ = nullptr;
      scope_.reset();
      end_era();
    });
    const OnCurrentStream on_stream;
    journal_.close();
    return std::exchange(optimizers_, {});
  } catch (const Error& error) {
    raise(error);
  }

  /// For after its end, and after the cut if there is one.
  void settle() const { is_in_doubt_ ? look_for_errors() : settle_transactions(); }

 private:
  static inline constinit thread_local Transaction* outermost_ = nullptr;

  std::optional<lazy::TransactionScope> scope_;
  Journal journal_;
  std::vector<py::object> optimizers_;
  bool is_in_doubt_ = false;
  bool was_multithreaded_ = false;
};

std::vector<py::object> end(Transaction& transaction) { return transaction.end(); }
void leave(Transaction& transaction, py::handle, py::handle, py::handle) { transaction.end(); }
void settle(const Transaction& transaction) { transaction.settle(); }

}  // namespace

void settle_transactions() {
  if (lazy::Transaction::current() != nullptr) return;
  // They leave the list first, because to undo or free them runs Python, and so other threads.
  std::list<Unsettled> settled;
  // A step is undone only after every later one, since each goes back to where it began.
  bool is_next = true;
  for (auto next = unsettled().begin(); next != unsettled().end();) {
    const auto each = next++;
    const bool is_own = each->thread == std::this_thread::get_id();
    if (each->has_run() || (is_own && is_next && each->transaction->is_dropped)) {
      settled.splice(settled.end(), unsettled(), each);
    } else if (is_own) {
      is_next = false;
    }
  }
  for (const Unsettled& each : settled) {
    if (each.transaction->is_dropped) each.journal.undo(*each.transaction);
  }
}

void before_rebinding(const at::Tensor& tensor) {
  Transaction* const transaction = Transaction::outermost();
  if (transaction == nullptr) return;
  // What the step itself has made had no value before it.
  if (const Cell* cell = find_cell(tensor); cell != nullptr && cell->era != current_era())
    transaction->watch_data(tensor);
}

void define_transactions(py::module_& module) {
  py::class_<Transaction>(module, "Transaction")
      .def(py::init())
      .def("__enter__", &Transaction::begin)
      .def("begin", &Transaction::begin)
      .def("__exit__", torch::wrap_pybind_function(leave))
      .def("watch", &Transaction::watch)
      .def("note_swap", &Transaction::note_swap)
      .def("end", torch::wrap_pybind_function(end))
      .def("settle", torch::wrap_pybind_function(settle));
  module.def("outermost_transaction", Transaction::outermost, py::return_value_policy::reference);
}

}  // namespace tarry::python
