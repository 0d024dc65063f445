#include "python/bridge/adam.h"

#include <ATen/PythonTorchFunctionTLS.h>
#include <torch/csrc/autograd/python_variable.h>

#include "lazy/optim/adam_update.h"
#include "python/bridge/device.h"
#include "python/bridge/interpreter.h"
#include "python/bridge/shortcut.h"
#include "python/bridge/storage.h"

namespace tarry::python {
namespace {

/// 16-bit floats are left to PyTorch, which rounds them after each of its ops.
bool is_wide_float(c10::ScalarType dtype) { return dtype == at::kFloat || dtype == at::kDouble; }

bool is_like(const at::Tensor& x, const at::Tensor& parameter) {
  return is_plain(x, parameter.scalar_type()) && x.sizes() == parameter.sizes() &&
         x.is_non_overlapping_and_dense();
}

bool is_counter(const at::Tensor& step) {
  return step.is_cpu() && step.layout() == c10::kStrided && step.dim() == 0 &&
         is_wide_float(step.scalar_type()) && !step.is_inference() &&
         !step.key_set().has(c10::DispatchKey::Python);
}

double advance(const at::Tensor& step) {
  step.unsafeGetTensorImpl()->bump_version();
  return step.scalar_type() == at::kFloat ? ++*step.mutable_data_ptr<float>()
                                          : ++*step.mutable_data_ptr<double>();
}

/// Whether it is a Tensor or a Parameter, and so has no `__torch_function__` of its own.
bool is_exact_tensor(PyObject* object) { return THPVariable_CheckExact(object); }

enum List : size_t { kParameters, kGradients, kMeans, kSquares, kGreatestSquares, kSteps, kLists };
constexpr std::array kUsedLists = {kParameters, kGradients, kMeans, kSquares, kSteps};

bool are_lists(const py::tuple& lists) {
  return lists.size() == kLists && std::ranges::all_of(kUsedLists, [&](List list) {
           return PyList_CheckExact(PyTuple_GET_ITEM(lists.ptr(), list));
         });
}

std::span<PyObject*> items_of(py::handle list) {
  return {PySequence_Fast_ITEMS(list.ptr()), static_cast<size_t>(PyList_GET_SIZE(list.ptr()))};
}

/// None if it is absent.
py::handle option(py::handle options, const char* name) {
  PyObject* const value = PyDict_GetItemString(options.ptr(), name);
  return value != nullptr ? value : Py_None;
}

/// Whether PyTorch would take its plainest steps, and nothing would see them.
bool is_default(py::handle options) {
  const auto is_unset = [&](const char* name) { return option(options, name).is_none(); };
  const auto is_off = [&](const char* name) {
    return PyObject_Not(option(options, name).ptr()) == 1;
  };
  return !at::impl::torch_function_mode_enabled() &&
         std::ranges::all_of(std::array{"foreach", "fused", "grad_scale", "found_inf"}, is_unset) &&
         std::ranges::all_of(std::array{"amsgrad", "maximize", "capturable", "differentiable"},
                             is_off);
}

/// None unless they are Python's own numbers.
std::optional<optim::AdamOptions> numbers_of(py::handle options) {
  bool are_numbers = true;
  const auto number = [&](const char* name) {
    const py::handle value = option(options, name);
    are_numbers &= PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr());
    return are_numbers ? value.cast<double>() : 0;
  };
  const optim::AdamOptions numbers{.lr = number("lr"),
                                   .betas = {number("beta1"), number("beta2")},
                                   .eps = number("eps"),
                                   .weight_decay = number("weight_decay")};
  return are_numbers ? std::optional(numbers) : std::nullopt;
}

}  // namespace

bool list_for_adam(py::handle group, py::handle state, const py::tuple& lists) {
  static const std::array<std::pair<List, PyObject*>, 3> kKeys = {
      {{kMeans, PyUnicode_InternFromString("exp_avg")},
       {kSquares, PyUnicode_InternFromString("exp_avg_sq")},
       {kSteps, PyUnicode_InternFromString("step")}}};
  if (!PyDict_Check(group.ptr()) || !PyDict_Check(state.ptr()) || !are_lists(lists) ||
      !is_default(group))
    return false;
  const py::handle parameters = option(group, "params");
  if (!PyList_CheckExact(parameters.ptr())) return false;
  std::array<py::list, kLists> found;
  for (const py::handle parameter : parameters) {
    if (!is_exact_tensor(parameter.ptr())) return false;
    const at::Tensor& x = THPVariable_Unpack(parameter.ptr());
    if (!x.key_set().has(kDispatchKey) || !x.is_floating_point()) return false;
    if (!x.grad().defined()) continue;
    PyObject* const own = PyDict_GetItem(state.ptr(), parameter.ptr());
    if (own == nullptr || !PyDict_CheckExact(own)) return false;
    found[kParameters].append(parameter);
    found[kGradients].append(x.grad());
    for (const auto& [list, key] : kKeys) {
      const py::handle value = PyDict_GetItem(own, key);
      if (!value) return false;
      found[list].append(value);
    }
  }
  for (const List list : kUsedLists) {
    if (PyList_SetSlice(lists[list].ptr(), PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, found[list].ptr()) != 0)
      throw py::error_already_set();
  }
  return true;
}

bool step_adam(const py::tuple& lists, const py::dict& options) try {
  if (c10::GradMode::is_enabled() || !is_unobserved() || !are_lists(lists) || !is_default(options))
    return false;
  const std::optional<optim::AdamOptions> numbers = numbers_of(options);
  // From a half down, PyTorch's `lerp` counts from the gradient's end.
  if (!numbers || numbers->betas[0] <= 0.5) return false;
  std::array<std::span<PyObject*>, kLists> items;
  const size_t count = py::len(lists[kParameters]);
  for (const List list : kUsedLists) {
    items[list] = items_of(lists[list]);
    if (items[list].size() != count || !std::ranges::all_of(items[list], is_exact_tensor))
      return false;
  }
  const auto tensor = [&](List list, size_t i) -> const at::Tensor& {
    return THPVariable_Unpack(items[list][i]);
  };
  if (count == 0 || !tensor(kParameters, 0).key_set().has(kDispatchKey)) return false;

  // A state that was loaded or moved onto the device gets its counters back. With them there, a
  // resumed run would take PyTorch's own steps, which round differently.
  for (size_t i = 0; i < count; ++i) {
    if (const at::Tensor& step = tensor(kSteps, i); !step.is_cpu()) step.set_data(step.cpu());
  }
  for (size_t i = 0; i < count; ++i) {
    const at::Tensor& parameter = tensor(kParameters, i);
    if (!is_wide_float(parameter.scalar_type()) || !is_counter(tensor(kSteps, i))) return false;
    for (const List list : {kParameters, kGradients, kMeans, kSquares}) {
      if (!is_like(tensor(list, i), parameter)) return false;
    }
  }

  using Decay = lazy::AdamUpdate::Decay;
  const bool decouples = PyObject_IsTrue(option(options, "decoupled_weight_decay").ptr()) == 1;
  lazy::AdamUpdate update(*numbers, decouples ? Decay::OfWeights : Decay::OfGradient);
  const OnCurrentStream on_stream;
  for (size_t i = 0; i < count; ++i) {
    for (const List list : {kParameters, kMeans, kSquares})
      tensor(list, i).unsafeGetTensorImpl()->bump_version();
    update.record(lazy_view(tensor(kParameters, i)), lazy_view(tensor(kGradients, i)),
                  lazy_view(tensor(kMeans, i)), lazy_view(tensor(kSquares, i)),
                  advance(tensor(kSteps, i)));
  }
  return true;
} catch (const Error& error) {
  raise(error);
}

}  // namespace tarry::python
