#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include <torch/csrc/utils/pybind.h>

#include "lazy/recording/failure.h"

namespace tarry::python {

/// What a step changes on the host, so that it can be undone if the device drops the step: entries
/// of dicts and lists, the elements of tensors on the CPU, and the `data` of tensors on the device.
/// All of it but watch_data() needs the GIL.
class Journal {
 public:
  /// Before the step: copies the dicts and lists that `value` holds. Of the tensors on the CPU, it
  /// copies only single numbers, unless it `copies_all`.
  void watch(py::handle value, bool copies_all, int depth = 0);

  /// During the step, for a tensor that is about to be given another storage.
  void watch_data(const at::Tensor& tensor);

  /// After the step, but within its transaction: keeps only what has changed.
  ///
  /// To keep a tensor that the step has replaced would stop its buffer from being donated. So where
  /// nothing else can tell, the replacement becomes an update in place, which the device undoes.
  void close();

  bool is_empty() const { return entries_.empty() && elements_.empty() && bindings_.empty(); }
  void undo(const lazy::FailureRef& failure) const;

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

  void compare_dict(const Container& dict);
  void compare_list(const Container& list);
  void compare_entry(py::handle container, py::handle key, py::handle before, py::handle now);

  std::vector<Container> containers_;
  std::vector<Entry> entries_;
  std::vector<Elements> elements_;
  std::vector<Binding> bindings_;
  /// The tensors of those, during the step.
  std::unordered_set<const c10::TensorImpl*> rebound_;
};

}  // namespace tarry::python
