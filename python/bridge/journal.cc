#include "python/bridge/journal.h"

#include <algorithm>

#include <torch/csrc/autograd/python_variable.h>

#include "lazy/recording/primitives.h"
#include "lazy/recording/storage_state.h"
#include "python/bridge/storage.h"

namespace tarry::python {
namespace {

/// It reaches the tensors of a list in a parameter's state, and ends any cycle.
constexpr int kMaxDepth = 5;

py::object owned(py::handle object) { return py::reinterpret_borrow<py::object>(object); }

py::object made(PyObject* result) {
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

/// Null if there is none.
py::handle entry_of(py::handle dict, py::handle key) {
  PyObject* const value = PyDict_GetItemWithError(dict.ptr(), key.ptr());
  if (value == nullptr && PyErr_Occurred() != nullptr) throw py::error_already_set();
  return value;
}

bool is_tensor(py::handle object) {
  return object &&
         PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(THPVariableClass)) != 0;
}

const at::Tensor& tensor_of(py::handle object) { return THPVariable_Unpack(object.ptr()); }

bool is_on_cpu(const at::Tensor& x) {
  return x.key_set().has(c10::DispatchKey::CPU) && !x.key_set().has_any(c10::python_ks);
}

/// Empty unless it is a plain, dense tensor on the CPU.
std::string_view bytes_of(const at::Tensor& x) {
  const bool is_plain = is_on_cpu(x) && x.has_storage() && x.is_non_overlapping_and_dense() &&
                        x.storage().nbytes() >= x.nbytes();
  if (!is_plain) return {};
  return {static_cast<const char*>(x.const_data_ptr()), x.nbytes()};
}

/// Whether it is a tensor that no other reference leads to, in Python or in C++.
bool is_unshared(py::handle object) {
  return is_tensor(object) && Py_REFCNT(object.ptr()) == 1 && tensor_of(object).use_count() == 1;
}

/// Whether it is to be computed, and has no value to go back to.
bool is_new(const Tensor& elements) {
  const lazy::Storage& storage = *lazy::impl(elements).storage;
  const lazy::Session::Locked session = storage.session.lock();
  return storage.is_pending() && !storage.buffer;
}

/// Lets `now` take over the lazy storage of `before`, as if it had been computed in place. It
/// returns false unless they are alike, and each is the one user of its storage.
bool take_over(const at::Tensor& before, const at::Tensor& now) {
  const auto can_move = [](const at::Tensor& x) {
    const Cell* cell = find_cell(x);
    return cell != nullptr && cell->elements.defined() && x.storage().use_count() == 1 &&
           covers_storage(x);
  };
  if (!can_move(before) || !can_move(now) || before.dtype() != now.dtype() ||
      before.sizes() != now.sizes() || before.strides() != now.strides())
    return false;
  const Tensor& target = cell_of(before).elements;
  Tensor& value = cell_of(now).elements;
  if (target.dtype() != value.dtype() || !is_new(value)) return false;
  lazy::record::write("step", target, value.view(target.sizes()));
  value = target;
  return true;
}

/// Marks a tensor that is put back here, as the cut marks those that it takes back.
void withhold(const at::Tensor& tensor, const lazy::FailureRef& failure) {
  const Cell* cell = find_cell(tensor);
  if (cell == nullptr || !cell->elements.defined()) return;
  lazy::Storage& storage = *lazy::impl(cell->elements).storage;
  const lazy::Session::Locked session = storage.session.lock();
  if (!storage.failure) storage.failure = failure;
}

/// Whether the same keys have the same values, in the same order. It hashes none of them.
bool are_same_dicts(py::handle a, py::handle b) {
  const auto is_same = [](const auto& x, const auto& y) {
    return x.first.is(y.first) && x.second.is(y.second);
  };
  const auto first = py::reinterpret_borrow<py::dict>(a);
  const auto second = py::reinterpret_borrow<py::dict>(b);
  return first.size() == second.size() &&
         std::equal(first.begin(), first.end(), second.begin(), is_same);
}

}  // namespace

void Journal::watch(py::handle value, bool copies_all, int depth) {
  if (depth > kMaxDepth) return;
  PyObject* const object = value.ptr();
  if (PyDict_Check(object) != 0) {
    containers_.push_back({owned(value), made(PyDict_Copy(object))});
    for (const auto [key, each] : py::reinterpret_borrow<py::dict>(value))
      watch(each, copies_all, depth + 1);
  } else if (PyList_Check(object) != 0 || PyTuple_Check(object) != 0) {
    const Py_ssize_t size = PySequence_Fast_GET_SIZE(object);
    if (PyList_Check(object) != 0)
      containers_.push_back({owned(value), made(PyList_GetSlice(object, 0, size))});
    for (PyObject* each : std::span(PySequence_Fast_ITEMS(object), size))
      watch(each, copies_all, depth + 1);
  } else if (is_tensor(value) && is_on_cpu(tensor_of(value))) {
    if (copies_all || tensor_of(value).numel() == 1)
      elements_.push_back({owned(value), std::string(bytes_of(tensor_of(value)))});
  }
}

void Journal::watch_data(const at::Tensor& tensor) {
  if (rebound_.insert(tensor.unsafeGetTensorImpl()).second)
    bindings_.push_back({.tensor = tensor, .data = tensor.tensor_data()});
}

void Journal::close() {
  std::erase_if(elements_, [](const Elements& each) {
    return bytes_of(tensor_of(each.tensor)) == each.bytes;
  });
  rebound_.clear();
  std::erase_if(bindings_, [](const Binding& each) { return take_over(each.data, each.tensor); });
  for (const Container& each : std::exchange(containers_, {}))
    PyDict_Check(each.itself.ptr()) != 0 ? compare_dict(each) : compare_list(each);
}

void Journal::compare_dict(const Container& dict) {
  if (are_same_dicts(dict.copy, dict.itself)) return;
  for (const auto [key, before] : py::reinterpret_borrow<py::dict>(dict.copy))
    compare_entry(dict.itself, key, before, entry_of(dict.itself, key));
  for (const auto [key, now] : py::reinterpret_borrow<py::dict>(dict.itself)) {
    if (!entry_of(dict.copy, key)) compare_entry(dict.itself, key, {}, now);
  }
}

void Journal::compare_list(const Container& list) {
  const Py_ssize_t size = PyList_GET_SIZE(list.copy.ptr());
  if (size != PyList_GET_SIZE(list.itself.ptr())) {
    entries_.push_back({list.itself, made(PySlice_New(nullptr, nullptr, nullptr)), list.copy});
    return;
  }
  for (Py_ssize_t i = 0; i < size; ++i) {
    PyObject* const before = PyList_GET_ITEM(list.copy.ptr(), i);
    PyObject* const now = PyList_GET_ITEM(list.itself.ptr(), i);
    if (before != now) compare_entry(list.itself, py::int_(i), before, now);
  }
}

void Journal::compare_entry(py::handle container, py::handle key, py::handle before,
                            py::handle now) {
  if (before.is(now)) return;
  if (is_unshared(before) && is_unshared(now) && take_over(tensor_of(before), tensor_of(now)))
    return;
  entries_.push_back({owned(container), owned(key), owned(before)});
}

void Journal::undo(const lazy::FailureRef& failure) const {
  for (const auto& [container, key, value] : entries_) {
    if (!value) {
      container.attr("pop")(key, py::none());
      continue;
    }
    container[key] = value;
    if (is_tensor(value)) withhold(tensor_of(value), failure);
  }
  for (const auto& [tensor, bytes] : elements_) {
    const at::Tensor& x = tensor_of(tensor);
    if (bytes_of(x).size() == bytes.size())
      std::ranges::copy(bytes, static_cast<char*>(x.mutable_data_ptr()));
  }
  for (const auto& [tensor, data] : bindings_) {
    tensor.set_data(data);
    withhold(tensor, failure);
  }
}

}  // namespace tarry::python
