#include "python/bridge/journal.h"

#include <algorithm>
#include <ranges>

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

/// Visits `value`, and all that it holds through dicts, lists and tuples.
void walk(py::handle value, const auto& visit, int depth = 0) {
  if (!value || depth > kMaxDepth) return;
  visit(value);
  PyObject* const object = value.ptr();
  if (PyDict_Check(object) != 0) {
    for (const auto [key, each] : py::reinterpret_borrow<py::dict>(value))
      walk(each, visit, depth + 1);
  } else if (PyList_Check(object) != 0 || PyTuple_Check(object) != 0) {
    for (PyObject* each :
         std::span(PySequence_Fast_ITEMS(object), PySequence_Fast_GET_SIZE(object)))
      walk(each, visit, depth + 1);
  }
}

bool holds_tensor(py::handle value, const auto& predicate) {
  bool found = false;
  walk(value,
       [&](py::handle each) { found = found || (is_tensor(each) && predicate(tensor_of(each))); });
  return found;
}

/// Undefined unless it is on the device, and has been used.
Tensor elements_of(const at::Tensor& tensor) {
  const Cell* cell = find_cell(tensor);
  return cell != nullptr ? cell->elements : Tensor();
}

/// Whether all the work that was to give it a value has been dropped.
bool is_lost(const at::Tensor& tensor) {
  const Tensor elements = elements_of(tensor);
  if (!elements.defined()) return false;
  const lazy::Storage& storage = *lazy::impl(elements).storage;
  const lazy::Session::Locked session = storage.session.lock();
  return storage.failure && !storage.is_pending() && !storage.buffer;
}

uint32_t version_of(const at::Tensor& x) { return x.is_inference() ? 0 : x._version(); }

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
  const Tensor elements = elements_of(tensor);
  if (!elements.defined()) return;
  lazy::Storage& storage = *lazy::impl(elements).storage;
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

void Journal::watch(const py::object& optimizer, bool copies_all) {
  optimizers_.push_back(optimizer);
  walk(optimizer.attr("__dict__"), [&](py::handle value) {
    PyObject* const object = value.ptr();
    if (PyDict_Check(object) != 0) {
      containers_.push_back({owned(value), made(PyDict_Copy(object))});
    } else if (PyList_Check(object) != 0) {
      containers_.push_back(
          {owned(value), made(PyList_GetSlice(object, 0, PyList_GET_SIZE(object)))});
    } else if (is_tensor(value) && is_on_cpu(tensor_of(value))) {
      const at::Tensor& x = tensor_of(value);
      if (copies_all || x.numel() == 1) {
        elements_.push_back({owned(value), std::string(bytes_of(x))});
      } else {
        uncopied_.push_back({owned(value), version_of(x)});
      }
    }
  });
}

void Journal::watch_data(const at::Tensor& tensor) {
  if (rebound_.insert(tensor.unsafeGetTensorImpl()).second)
    bindings_.push_back({.tensor = tensor, .data = tensor.tensor_data()});
}

void Journal::close() {
  std::erase_if(elements_, [](const Elements& each) {
    return bytes_of(tensor_of(each.tensor)) == each.bytes;
  });
  std::erase_if(uncopied_, [](const Uncopied& each) {
    return version_of(tensor_of(each.tensor)) == each.version;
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

std::optional<Journal::Objects> Journal::left_alone(const lazy::Transaction& dropped) const {
  Objects changed_on_cpu;
  for (const Uncopied& each : uncopied_)
    changed_on_cpu.insert(tensor_of(each.tensor).unsafeGetTensorImpl());
  const auto is_overwritten = [&](py::handle value) {
    return holds_tensor(value, [&](const at::Tensor& x) {
      const Tensor elements = elements_of(x);
      return elements.defined() ? lazy::is_overwritten_by(elements, dropped)
                                : changed_on_cpu.contains(x.unsafeGetTensorImpl());
    });
  };
  const auto has_begun = [&](const py::object& each) {
    return is_overwritten(each.attr("__dict__"));
  };
  if (std::ranges::none_of(optimizers_, has_begun)) return std::nullopt;

  Objects objects;
  const auto add = [&](py::handle each) {
    objects.insert(each.ptr());
    if (is_tensor(each)) objects.insert(tensor_of(each).unsafeGetTensorImpl());
  };
  for (const py::object& optimizer : optimizers_) {
    for (const auto [weight, state] : py::dict(optimizer.attr("state"))) {
      if (!is_tensor(weight) || is_overwritten(weight) || is_overwritten(state)) continue;
      add(weight);
      walk(state, add);
    }
  }
  return objects;
}

void Journal::undo(const lazy::Transaction& dropped) const {
  const std::optional<Objects> spared = left_alone(dropped);
  const auto goes_back = [&](const void* object) { return !spared || spared->contains(object); };
  for (const auto& [a, b] : swaps_ | std::views::reverse) {
    if (!goes_back(a.ptr()) && !goes_back(b.ptr()) && !is_lost(tensor_of(a)) &&
        !is_lost(tensor_of(b)))
      continue;
    py::module_::import("torch.utils").attr("swap_tensors")(a, b);
    for (const py::handle each : {a, b}) withhold(tensor_of(each), dropped.failure);
  }
  for (const auto& [container, key, value] : entries_) {
    const py::object now =
        PyDict_Check(container.ptr()) != 0 ? owned(entry_of(container, key)) : container[key];
    if (!goes_back(container.ptr()) && !(is_tensor(key) && goes_back(key.ptr())) &&
        !holds_tensor(now, is_lost))
      continue;
    if (!value) {
      container.attr("pop")(key, py::none());
      continue;
    }
    container[key] = value;
    if (is_tensor(value)) withhold(tensor_of(value), dropped.failure);
  }
  for (const auto& [tensor, bytes] : elements_) {
    const at::Tensor& x = tensor_of(tensor);
    if (goes_back(tensor.ptr()) && bytes_of(x).size() == bytes.size())
      std::ranges::copy(bytes, static_cast<char*>(x.mutable_data_ptr()));
  }
  for (const auto& [tensor, data] : bindings_) {
    if (!goes_back(tensor.unsafeGetTensorImpl()) && !is_lost(tensor)) continue;
    tensor.set_data(data);
    withhold(tensor, dropped.failure);
  }
}

}  // namespace tarry::python
