// The extension module. python/tarry/_bridge.pyi describes it.

#include <set>

#include <c10/util/ScopeExit.h>
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/version.h>

#include "engine/front_end.h"
#include "engine/watchers.h"
#include "inspection/description.h"
#include "inspection/profile_report.h"
#include "lazy/recording/sessions.h"
#include "lazy/recording/storage_state.h"
#include "lazy/recording/tensor_impl.h"
#include "python/bridge/adam.h"
#include "python/bridge/device.h"
#include "python/bridge/drafts.h"
#include "python/bridge/eager_checks.h"
#include "python/bridge/failures.h"
#include "python/bridge/generator.h"
#include "python/bridge/interpreter.h"
#include "python/bridge/op_lines.h"
#include "python/bridge/other_accelerator.h"
#include "python/bridge/process_group.h"
#include "python/bridge/recurrence.h"
#include "python/bridge/registration.h"
#include "python/bridge/replay.h"
#include "python/bridge/routines.h"
#include "python/bridge/small_solves.h"
#include "python/bridge/storage.h"
#include "python/bridge/transactions.h"
#include "support/nvidia/library_folders.h"
#include "support/process.h"
#include "tarry/tarry.h"
#include "tools/command.h"

namespace tarry::python {
namespace {

/// It is never destroyed: the dispatcher may be gone by then.
torch::Library& library(const char* space, c10::DispatchKey key) {
  return *new torch::Library(torch::Library::IMPL, space, key, __FILE__, __LINE__);
}

void unlowered_kernel(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  check_overlap(op, torch::jit::last(*stack, op.schema().arguments().size()),
                op.hasTag(at::Tag::pointwise));
  call_unlowered(op, stack);
}

torch::CppFunction unlowered() {
  return torch::CppFunction::makeFromBoxedFunction<unlowered_kernel>();
}

void register_all(const py::function& serve, const py::function& check) {
  set_handlers(serve.ptr(), check.ptr());
  register_device();
  library("_", kDispatchKey).fallback(unlowered());
  library("_", c10::DispatchKey::AutocastPrivateUse1)
      .fallback(torch::CppFunction::makeFallthrough());
  register_autocast(library("aten", c10::DispatchKey::AutocastPrivateUse1));
  register_linear(library("aten", c10::DispatchKey::AutogradPrivateUse1));
  for (const c10::DispatchKey key : {c10::DispatchKey::AutogradPrivateUse1, kDispatchKey})
    register_restrided_composites(library("aten", key));
  // These keys resolve a tensor by copying it, so the copy itself must pass them by.
  for (const c10::DispatchKey key : {c10::DispatchKey::Conjugate, c10::DispatchKey::Negative})
    library("aten", key).impl("_copy_from", torch::CppFunction::makeFallthrough());
  register_nested_tensors(library("aten", c10::DispatchKey::NestedTensorPrivateUse1));
  torch::Library& aten = library("aten", kDispatchKey);
  register_memory_ops(aten);
  register_lowerings(aten);
}

void cut_by(const std::string& cause, const std::function<void()>& action) {
  static auto& causes = *new std::set<std::string>();
  end_era();
  const OnCurrentStream on_stream;
  waiting(causes.insert(cause).first->c_str(), action, /*is_read=*/false);
}

void cut(const std::string& cause) {
  cut_by(cause, [] { mark_step(); });
}

/// No Python code may run meanwhile: the list of all objects has the tuples that other threads are
/// still filling, and those fail if they find another reference.
py::list instances_of(const py::type& base) {
  py::list found;
  for (const py::handle each : py::module_::import("gc").attr("get_objects")()) {
    if (PyObject_TypeCheck(each.ptr(), reinterpret_cast<PyTypeObject*>(base.ptr())))
      found.append(each);
  }
  return found;
}

/// Returns false, with all of it still pending, if there is room for all but the step's results.
bool cut_if_results_fit(const std::string& cause) {
  bool has_cut = true;
  cut_by(cause, [&] {
    ++engine::guards().against_large_outputs;
    const auto leave = c10::make_scope_exit([] { --engine::guards().against_large_outputs; });
    try {
      mark_step();
    } catch (const engine::OutputsTooLarge&) {
      has_cut = false;
    }
  });
  return has_cut;
}

int command(std::vector<std::string> words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size());
  for (std::string& word : words) pointers.push_back(word.data());
  return run_command(static_cast<int>(pointers.size()), pointers.data());
}

Format format_of(bool json) { return json ? Format::Json : Format::Text; }

/// A Profile whose reports can still be had once it has stopped.
class KeptProfile {
 public:
  void stop() { profile_.reset(); }

  std::string table(bool json) const {
    return inspection::profile_table(finished(), format_of(json));
  }
  std::string chrome_trace() const { return inspection::chrome_trace(finished()); }

 private:
  const StepLog& finished() const {
    const auto wait = [] { lazy::for_each_session(&lazy::Session::synchronize); };
    waiting("a profile's report", wait, /*is_read=*/false);
    return *log_;
  }

  std::optional<Profile> profile_{std::in_place};
  std::shared_ptr<const StepLog> log_ = engine::step_log();
};

void define_inspection(py::module_& module) {
  module.def("estimate", [] { return inspection::describe(metrics::estimate()).dump(); });
  py::class_<KeptProfile>(module, "Profile")
      .def(py::init())
      .def("stop", &KeptProfile::stop)
      .def("table", torch::wrap_pybind_function(
                        [](const KeptProfile& profile, bool json) { return profile.table(json); }))
      .def("chrome_trace", torch::wrap_pybind_function(
                               [](const KeptProfile& profile) { return profile.chrome_trace(); }));
  module.def("metrics_report", [](bool json) { return metrics::report(format_of(json)); });
  module.def("clear_metrics", metrics::clear);
  module.def("pending_graph",
             [](const at::Tensor& tensor) { return pending_graph(lazy_view(tensor)); });
  module.def("address_of", [](const at::Tensor& tensor) {
    const Tensor view = lazy_view(tensor);
    const lazy::Session::Locked session = lazy::impl(view).session().lock();
    const runtime::BufferRef& buffer = lazy::impl(view).storage->buffer;
    return std::bit_cast<uintptr_t>(buffer ? buffer->data() : nullptr);
  });
  module.def("set_name", [](const at::Tensor& tensor, std::string name) {
    if (const Cell* cell = find_cell(tensor); cell != nullptr && cell->elements.defined())
      lazy::set_name(cell->elements, std::move(name));
  });
  module.def("bytes_held_by", [](const at::Tensor& tensor) -> int64_t {
    const Cell* cell = find_cell(tensor);
    if (cell == nullptr || !cell->elements.defined()) return 0;
    const lazy::Storage& storage = *lazy::impl(cell->elements).storage;
    const lazy::Session::Locked session = storage.session.lock();
    return storage.buffer ? storage.buffer->bytes() : 0;
  });
  module.def("want_lines",
             [](int cuts) { lazy::session_of(current_device()).lock()->want_lines_for(cuts); });
  module.def("peak_table", [] { return lazy::session_of(current_device()).engine().peak_table(); });
  py::class_<NoCompileGuard>(module, "NoCompileGuard").def(py::init([](bool allow_disk) {
    return std::make_unique<NoCompileGuard>(NoCompileOptions{allow_disk});
  }));
  py::class_<DonationGuard>(module, "DonationGuard").def(py::init());
  py::class_<Cache>(module, "Cache")
      .def(py::init())
      .def(py::init<std::string>())
      .def("folder", &Cache::folder)
      .def("list", [](const Cache& cache) { return cache.list(Format::Json); })
      .def("show", [](const Cache& cache,
                      const std::string& hash) { return cache.show(hash, Format::Json); })
      .def("stage", &Cache::stage)
      .def("diff", &Cache::diff);
}

}  // namespace

PYBIND11_MODULE(_bridge, module) {
  module.def("register", register_all);
  module.def("leave_to_python", [](const std::vector<std::string>& names) {
    torch::Library& aten = library("aten", kDispatchKey);
    for (const std::string& name : names) aten.impl(name.c_str(), unlowered());
  });
  module.def("cut", torch::wrap_pybind_function(cut));
  module.def("cut_if_results_fit", torch::wrap_pybind_function(cut_if_results_fit));
  module.def("list_for_adam", torch::wrap_pybind_function(list_for_adam));
  module.def("step_adam", torch::wrap_pybind_function(step_adam));
  module.def("default_generator", [] { return default_generator(); });
  module.def("is_forked", is_forked);
  module.def("instances_of", instances_of);
  module.def("parse_size", torch::wrap_pybind_function([](const std::string& text) {
               return parse_size("set_memory_limit", text);
             }));
  module.def("set_memory_limit", torch::wrap_pybind_function([](std::optional<int64_t> bytes) {
               set_memory_limit(bytes);
             }));
  module.def("set_allow_tf32", cuda::set_allow_tf32);
  module.def("add_cuda_library_folder",
             [](const std::string& folder) { nvidia::library_folders().emplace_back(folder); });
  module.def("processor",
             [] { return lazy::session_of(current_device()).device().target().processor; });

  module.def("device_name", [] { return current_device().str(); });
  module.def("is_dry", is_dry);
  module.def("device_count", torch_device_count);
  module.def("other_accelerator_behind", torch::wrap_pybind_function(other_accelerator_behind));
  module.def("command", command);
  define_failures(module);
  define_inspection(module);
  define_process_group(module);
  define_replay(module);
  define_routines(module);
  define_recurrence(module);
  define_small_solves(module);
  define_transactions(module);
  engine::front_end_versions = {{"PyTorch", TORCH_VERSION}, {"Python", PY_VERSION}};
}

}  // namespace tarry::python
