#include "python/bridge/failures.h"

#include <filesystem>

#include <fcntl.h>
#include <torch/csrc/Exceptions.h>

#include "lazy/ops/transfer.h"
#include "lazy/recording/data_checks.h"
#include "lazy/recording/sessions.h"
#include "lazy/recording/storage_state.h"
#include "python/bridge/device.h"
#include "python/bridge/interpreter.h"
#include "python/bridge/storage.h"
#include "support/process.h"

namespace tarry::python {
namespace {

void settle_doubts(const char* call) {
  lazy::for_each_session(
      [&](lazy::Session& session) { session.lock()->settle_doubts(lazy::CutSite::by(call, {})); });
}

/// Undefined unless it is a plain tensor of this device whose storage has been used.
Tensor elements_behind(const at::Tensor& tensor) {
  const bool is_ours = tensor.device().type() == kDeviceType && tensor.layout() == c10::kStrided &&
                       !tensor.is_nested() && !tensor.key_set().has(c10::DispatchKey::Python) &&
                       tensor.has_storage();
  return is_ours ? cell_of(tensor).elements : Tensor();
}

bool is_lost(const at::Tensor& tensor) {
  const Tensor elements = elements_behind(tensor);
  return elements.defined() && !lazy::has_value(elements);
}

bool was_dropped(const at::Tensor& tensor) {
  const Tensor elements = elements_behind(tensor);
  return elements.defined() && lazy::was_dropped(elements);
}

void forget_drafts_of(const at::Tensor& result) {
  if (const Tensor elements = elements_behind(result); elements.defined())
    lazy::forget_drafts(elements);
}

void depend_on(const at::Tensor& tensor) try {
  const OnCurrentStream on_stream;
  if (const Tensor elements = elements_behind(tensor); elements.defined())
    lazy::depend_on(elements);
} catch (const Error& error) {
  raise(error);
}

/// Throws what a read of the storage would.
void try_reading(const c10::Storage& storage) {
  constexpr const char* kCall = "torch.save()";
  if (storage.nbytes() == 0) return;
  const Tensor& elements = cell_of(storage.data_ptr()).elements;
  if (elements.defined() && elements.numel() > 0)
    waiting(kCall, [&] { lazy::read_storage(elements, 0, {}, kCall); });
}

bool has_contents(PyObject* path) {
  PyObject* encoded = nullptr;
  if (PyLong_Check(path) != 0) return false;
  if (PyUnicode_FSConverter(path, static_cast<void*>(&encoded)) == 0) throw py::error_already_set();
  std::error_code error;
  return std::filesystem::file_size(std::string(py::reinterpret_steal<py::bytes>(encoded)), error) >
             0 &&
         !error;
}

/// An error that the thread has yet to hear is raised before it empties a file, and not by the read
/// that was to fill it again.
int before_truncating(const char* event, PyObject* arguments, void*) {
  if (std::string_view(event) != "open") return 0;
  HANDLE_TH_ERRORS
  constexpr const char* kCall = "open()";
  const auto flags = py::handle(PyTuple_GET_ITEM(arguments, 2)).cast<int>();
  if ((flags & O_TRUNC) == 0 || !is_in_doubt() || !has_contents(PyTuple_GET_ITEM(arguments, 0)))
    return 0;
  waiting(
      kCall,
      [] {
        settle_doubts(kCall);
        lazy::Failure::report_own();
      },
      /*is_read=*/false);
  return 0;
  END_HANDLE_TH_ERRORS_RET(-1)
}

/// An audit hook slows every call of `id()`, so it is added only when a check is first left to a
/// cut.
void guard_files() {
  lazy::before_deferring_check = [] {
    const py::gil_scoped_acquire gil;
    static bool is_guarding = false;
    if (!std::exchange(is_guarding, true)) PySys_AddAuditHook(before_truncating, nullptr);
  };
}

}  // namespace

bool is_started() {
  bool found = false;
  if (!is_forked()) lazy::for_each_session([&](const lazy::Session&) { found = true; });
  return found;
}

bool is_in_doubt() {
  if (is_forked()) return false;
  bool found = lazy::Failure::any_unreported();
  lazy::for_each_session([&](lazy::Session& session) { found |= session.lock()->is_in_doubt(); });
  return found;
}

void look_for_errors() {
  constexpr const char* kCall = "a look for errors";
  waiting(kCall, [] { settle_doubts(kCall); }, /*is_read=*/false);
}

void define_failures(py::module_& module) {
  py::class_<lazy::TrustedIndices>(module, "TrustedIndices").def(py::init());
  module.def("depend_on", torch::wrap_pybind_function(depend_on));
  module.def("is_started", is_started);
  module.def("is_in_doubt", is_in_doubt);
  module.def("has_failures", lazy::Failure::any);
  module.def("is_lost", is_lost);
  module.def("forget_drafts", forget_drafts_of);
  module.def("was_dropped", was_dropped);
  module.def("try_reading", torch::wrap_pybind_function(try_reading));
  module.def("settle_doubts", torch::wrap_pybind_function(look_for_errors));
  module.def("guard_files", guard_files);
}

}  // namespace tarry::python
