#include "python/bridge/interpreter.h"

#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/DynamicTypes.h>
#include <torch/csrc/jit/python/pybind_utils.h>

#include "lazy/recording/cut_site.h"
#include "python/bridge/drafts.h"
#include "python/bridge/restriding.h"
#include "python/bridge/transactions.h"
#include "runtime/device_error.h"
#include "support/process.h"

namespace tarry::python {
namespace {

PyObject* unlowered_handler = nullptr;
PyObject* check_handler = nullptr;

bool is_ours_or_torchs(PyFrameObject* frame) {
  static PyObject* const key = PyUnicode_InternFromString("__name__");
  const auto globals = py::reinterpret_steal<py::object>(PyFrame_GetGlobals(frame));
  PyObject* const name = PyDict_GetItem(globals.ptr(), key);
  if (name == nullptr || PyUnicode_Check(name) == 0) return false;
  const auto module = py::handle(name).cast<std::string_view>();
  const std::string_view package = module.substr(0, module.find('.'));
  return package == "torch" || package == "tarry";
}

/// It lasts as long as the process.
const char* file_of(PyFrameObject* frame) {
  static PyObject* const files = PyDict_New();
  const auto code =
      py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  const py::handle name = reinterpret_cast<PyCodeObject*>(code.ptr())->co_filename;
  if (PyDict_GetItem(files, name.ptr()) == nullptr)
    py::handle{files}[name] = name.attr("encode")("utf-8", "replace");
  return PyBytes_AsString(PyDict_GetItem(files, name.ptr()));
}

/// The innermost line that is neither PyTorch's nor this package's. It needs the GIL.
void locate(lazy::CutSite& cut) {
  py::object held;
  for (PyFrameObject* frame = PyEval_GetFrame(); frame != nullptr;) {
    if (!is_ours_or_torchs(frame)) {
      cut.file = file_of(frame);
      cut.line = PyFrame_GetLineNumber(frame);
      return;
    }
    frame = PyFrame_GetBack(frame);
    held = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(frame));
  }
}

void check_signals() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

/// For after a cut, so that the program never sees an optimizer ahead of its weights.
void settle_on_host() {
  if (Py_IsInitialized() == 0) return;
  const py::gil_scoped_acquire gil;
  settle_transactions();
}

/// An IValue holds these three as plain integers.
py::object to_python(const c10::IValue& value, const c10::Argument& argument) {
  c10::TypePtr type = argument.real_type();
  if (const auto optional = type->cast<c10::OptionalType>(); optional && !value.isNone())
    type = optional->getElementType();
  switch (type->kind()) {
    case c10::TypeKind::ScalarTypeType:
      return py::cast(value.toScalarType());
    case c10::TypeKind::MemoryFormatType:
      return py::cast(value.toMemoryFormat());
    case c10::TypeKind::LayoutType:
      return py::reinterpret_borrow<py::object>(
          reinterpret_cast<PyObject*>(torch::getTHPLayout(value.toLayout())));
    default:
      return torch::jit::toPyObject(value);
  }
}

/// It needs the GIL.
py::object call_handler(PyObject* handler, const c10::FunctionSchema& schema,
                        c10::ArrayRef<c10::IValue> given) {
  py::list args;
  const py::dict kwargs;
  for (size_t i = 0; i < given.size(); ++i) {
    const c10::Argument& argument = schema.arguments()[i];
    if (!argument.kwarg_only()) {
      args.append(to_python(given[i], argument));
    } else if (given[i].isTensor() || !argument.default_value() ||
               !given[i].isSameIdentity(*argument.default_value())) {
      kwargs[argument.name().c_str()] = to_python(given[i], argument);
    }
  }
  return py::handle(handler)(schema.name(), schema.overload_name(), py::tuple(args), kwargs);
}

}  // namespace

void waiting(const char* call, const std::function<void()>& action, bool is_read) {
  lazy::CutSite cut{.cause = call, .is_read = is_read && c10::GradMode::is_enabled()};
  const bool has_python = Py_IsInitialized() != 0;
  if (has_python) {
    const py::gil_scoped_acquire gil;
    locate(cut);
  }
  std::optional<py::gil_scoped_release> without_gil;
  if (has_python && PyGILState_Check() != 0) without_gil.emplace();
  const Interruptible interruptible(has_python ? check_signals : nullptr);
  const auto restore =
      c10::make_scope_exit([outer = std::exchange(lazy::CutSite::foreign_call(), &cut)] {
        lazy::CutSite::foreign_call() = outer;
      });
  try {
    action();
  } catch (const Error& error) {
    raise(error);
  }
  without_gil.reset();
  settle_on_host();
}

void raise(const Error& error) {
  if (dynamic_cast<const runtime::DeviceError*>(&error) != nullptr) settle_on_host();
  const std::string_view message = error.what();
  TORCH_CHECK_INDEX(dynamic_cast<const runtime::IndexError*>(&error) == nullptr, message);
  TORCH_CHECK_WITH(OutOfMemoryError, dynamic_cast<const runtime::OutOfMemory*>(&error) == nullptr,
                   message);
  TORCH_CHECK(false, message);
}

void set_handlers(PyObject* unlowered, PyObject* check) {
  unlowered_handler = Py_NewRef(unlowered);
  check_handler = Py_NewRef(check);
  lazy::CutSite::locate_op = [](lazy::CutSite& site) {
    const py::gil_scoped_acquire gil;
    locate(site);
  };
}

void check_on_cpu(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) {
  const py::gil_scoped_acquire gil;
  const InsideCall inside(arguments);
  call_handler(check_handler, op.schema(), arguments);
}

void call_unlowered(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const std::vector<c10::IValue> given = torch::jit::pop(*stack, schema.arguments().size());
  const py::gil_scoped_acquire gil;
  const InsideCall inside(given);
  const Restrider restrider(op, given);
  const auto [result, needs_strides] =
      call_handler(unlowered_handler, schema, given).cast<std::pair<py::object, bool>>();
  const std::vector<c10::Argument>& returns = schema.returns();
  for (size_t i = 0; i < returns.size(); ++i) {
    stack->push_back(torch::jit::toIValue(
        returns.size() == 1 ? result : py::object(result[py::int_(i)]), returns[i].real_type()));
  }
  if (needs_strides) restrider.correct(std::span(*stack).last(returns.size()));
}

}  // namespace tarry::python
