#pragma once

#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include <torch/csrc/utils/pybind.h>

#include "lazy/recording/transaction.h"

namespace tarry::python {

/// What a step changes on the host, so that it can be undone if the device drops the step: entries
/// of dicts and lists, the elements of tensors on the CPU, and the `data` of tensors on the device.
/// All of it but watch_data() needs the GIL.
///
/// A step that reads is cut on its way, so it may be dropped when it has already overwritten some
/// weights or their state. What the host holds for those weights then stays too, as do the
/// optimizer's own attributes, and only the other weights go back.
class Journal {
 public:
  /// Before the step: copies the dicts and lists that the optimizer holds. Of the tensors on the
  /// CPU, it copies only single numbers, unless it `copies_all`.
  void watch(const py::object& optimizer, bool copies_all);

  /// During the step, for a tensor that is about to be given another storage.
  void watch_data(const at::Tensor& tensor);

  /// During the step, for two tensors that `torch.utils.swap_tensors` has exchanged.
  void note_swap(py::object a, py::object b) { swaps_.emplace_back(std::move(a), std::move(b)); }

  /// After the step, but within its transaction: keeps only what has changed.
  ///
  /// To keep a tensor that the step has replaced would stop its buffer from being donated. So where
  /// nothing else can tell, the replacement becomes an update in place, which the device undoes.
  void close();

  bool is_empty() const {
    return entries_.empty() && elements_.empty() && bindings_.empty() && swaps_.empty();
  }
  void undo(const lazy::Transaction& dropped) const;

 private:
  struct Container {
    py::object itself;
    py::object copy;
  };

  struct Entry {
    py::object container;
    py::object key;
    /// Null if there was none.
    py::object value;
  };

  struct Elements {
    py::object tensor;
    std::string bytes;
  };

  struct Binding {
    at::Tensor tensor;
    at::Tensor data;
  };

  /// A tensor on the CPU that was too large to copy.
  struct Uncopied {
    py::object tensor;
    uint32_t version;
  };

  /// Python objects, and the tensors behind them.
  using Objects = std::unordered_set<const void*>;

  /// Nothing if the step has overwritten nothing. Else the weights that it has left alone, with all
  /// that their state holds.
  std::optional<Objects> left_alone(const lazy::Transaction& dropped) const;
  void compare_dict(const Container& dict);
  void compare_list(const Container& list);
  void compare_entry(py::handle container, py::handle key, py::handle before, py::handle now);

  std::vector<py::object> optimizers_;
  std::vector<Container> containers_;
  std::vector<Entry> entries_;
  std::vector<Elements> elements_;
  std::vector<Uncopied> uncopied_;
  std::vector<std::pair<py::object, py::object>> swaps_;
  std::vector<Binding> bindings_;
  /// The tensors of those, during the step.
  std::unordered_set<const c10::TensorImpl*> rebound_;
};

}  // namespace tarry::python
