// A placeholder has its argument's sizes and strides, over a storage that holds just the argument's
// *slab*: the elements from its first to its last. So where in its storage an argument lies is no
// part of what is captured.
//
// The backward fragment's parameters are the values that the forward one saves, then the arguments,
// and then the gradients of the outputs.

#include "python/bridge/replay.h"

#include <map>
#include <set>

#include <ATen/SavedTensorHooks.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/empty_strided.h>
#include <c10/util/hash.h>
#include <torch/csrc/autograd/anomaly_mode.h>
#include <torch/csrc/autograd/python_variable.h>

#include "lazy/recording/capture.h"
#include "lazy/recording/sessions.h"
#include "python/bridge/device.h"
#include "python/bridge/drafts.h"
#include "python/bridge/generator.h"
#include "python/bridge/interpreter.h"
#include "python/bridge/leaves.h"
#include "python/bridge/shortcut.h"
#include "tarry/devices.h"

namespace tarry::python {
namespace {

using graph::NodeId;
using TorchTensors = std::vector<at::Tensor>;
using MaybeTensors = std::vector<std::optional<at::Tensor>>;

lazy::Session& session() { return lazy::session_of(current_device()); }

at::Tensor slab_of(const at::Tensor& tensor) {
  if (tensor.is_contiguous()) return tensor;
  at::Tensor slab = tensor.tensor_data();
  slab.unsafeGetTensorImpl()->set_allow_tensor_metadata_change(true);
  slab.unsafeGetTensorImpl()->set_sizes_contiguous({reach_of(tensor)});
  return slab;
}

int64_t version_of(const at::Tensor& tensor) {
  return tensor.is_inference() ? 0 : tensor._version();
}

/// It changes with a write to the tensor, and if its `data` is rebound to another layout.
size_t stamp_of(const at::Tensor& tensor) {
  return c10::get_hash(version_of(tensor), tensor.scalar_type(), tensor.sizes(), tensor.strides());
}

/// How a tensor sees its storage.
struct Geometry {
  explicit Geometry(const at::Tensor& tensor)
      : sizes(tensor.sizes().vec()),
        strides(tensor.strides().vec()),
        offset(tensor.storage_offset()),
        dtype(tensor.scalar_type()) {}
  bool operator==(const Geometry&) const = default;

  bool is_empty() const { return std::ranges::count(sizes, 0) > 0; }
  /// `elements` is undefined if it is empty.
  at::Tensor over(Tensor elements) const {
    if (is_empty())
      return at::empty_strided(sizes, strides, at::device(torch_device()).dtype(dtype));
    at::Tensor tensor = to_torch(std::move(elements));
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
    return tensor;
  }

  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  int64_t offset;
  c10::ScalarType dtype;
};

/// The forward or the backward pass. Its fragment's results are the outputs that have elements, the
/// new values of the arguments that it writes to, and then those that it saves.
struct Pass {
  struct Write {
    size_t argument;
    /// A batch norm leaves the version of its statistics as it is.
    bool bumps_version;
  };

  lazy::Fragment fragment;
  std::vector<std::optional<Geometry>> outputs;
  std::vector<Write> writes;
  uint64_t draws = 0;

  std::vector<size_t> written() const {
    std::vector<size_t> places(writes.size());
    std::ranges::transform(writes, places.begin(), &Write::argument);
    return places;
  }

  /// Returns the outputs, and leaves in `results` what it saves.
  MaybeTensors finish(std::vector<Tensor>& results, const TorchTensors& arguments) const {
    MaybeTensors tensors(outputs.size());
    auto result = results.begin();
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (const auto& output = outputs[i])
        tensors[i] = output->over(output->is_empty() ? Tensor() : std::move(*result++));
    }
    for (const Write& write : writes) {
      const at::Tensor& target = arguments[write.argument];
      const at::Tensor slab = slab_of(target);
      overwrite(slab, result++->view(lazy_view(slab).sizes()));
      if (write.bumps_version && !target.is_inference())
        target.unsafeGetTensorImpl()->bump_version();
    }
    results.erase(results.begin(), result);
    return tensors;
  }
};

/// For each argument that a forward pass writes to or copies, the saved value that holds what it
/// was given.
using Snapshots = std::map<size_t, size_t>;

/// What a forward pass leaves for its backward pass.
struct Saved {
  /// Only the leaves among them have a history. An update of any other may come to lead to this
  /// pass's node, and holding that would make a cycle.
  TorchTensors arguments;
  /// The histories that the others had, by their places.
  std::vector<std::pair<size_t, torch::autograd::Edge>> histories;
  std::vector<size_t> stamps;
  std::vector<Tensor> values;
  Snapshots snapshots;
  lazy::RandomState random;

  void set_histories_aside() {
    for (size_t i = 0; i < arguments.size(); ++i) {
      at::Tensor& each = arguments[i];
      if (each.requires_grad() && each.is_leaf()) continue;
      if (each.requires_grad())
        histories.emplace_back(i, torch::autograd::impl::gradient_edge(each));
      each = each.tensor_data();
    }
  }

  const at::Tensor& argument(size_t i) const {
    const at::Tensor& tensor = arguments[i];
    TORCH_CHECK(stamp_of(tensor) == stamps[i],
                "one of the variables needed for gradient computation has been modified by an "
                "inplace operation: an argument of a compiled graph, of shape ",
                tensor.sizes());
    return tensor;
  }

  /// As the forward pass was given them.
  TorchTensors earlier_arguments() const {
    const OnCurrentStream on_stream;
    TorchTensors all;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const auto snapshot = snapshots.find(i);
      if (snapshot == snapshots.end()) {
        all.push_back(argument(i));
        continue;
      }
      Geometry geometry(arguments[i]);
      geometry.offset = 0;
      all.push_back(geometry.over(values[snapshot->second].clone()));
      if (arguments[i].requires_grad())
        torch::autograd::impl::set_gradient_edge(
            all[i], torch::autograd::impl::gradient_edge(arguments[i]));
    }
    for (const auto& [i, history] : histories) {
      all[i] = all[i].tensor_data();
      torch::autograd::impl::set_gradient_edge(all[i], history);
    }
    return all;
  }
};

struct Forward : Pass {
  /// On the tape of the capture. A second capture of the same function has the same nodes.
  std::vector<NodeId> saved_nodes;
  NodeId end = 0;
  Snapshots snapshots;

  std::pair<MaybeTensors, Saved> operator()(TorchTensors arguments) const try {
    const OnCurrentStream on_stream;
    std::vector<Tensor> slabs;
    slabs.reserve(fragment.parameters.size());
    for (const size_t i : fragment.parameters) slabs.push_back(lazy_view(slab_of(arguments[i])));
    Saved saved{.arguments = std::move(arguments), .random = take_draws(draws)};
    saved.values = fragment.replay(session(), slabs, {&saved.random, 1});
    MaybeTensors tensors = finish(saved.values, saved.arguments);
    for (const at::Tensor& each : saved.arguments) saved.stamps.push_back(stamp_of(each));
    saved.snapshots = snapshots;
    saved.set_histories_aside();
    return {std::move(tensors), std::move(saved)};
  } catch (const Error& error) {
    raise(error);
  }
};

struct Backward : Pass {
  MaybeTensors operator()(const Saved& saved, const TorchTensors& gradients) const try {
    const OnCurrentStream on_stream;
    const size_t first_argument = saved.values.size();
    const size_t first_gradient = first_argument + saved.arguments.size();
    std::vector<Tensor> slabs;
    slabs.reserve(fragment.parameters.size());
    for (const size_t i : fragment.parameters) {
      if (i < first_argument) {
        slabs.push_back(saved.values[i]);
      } else {
        slabs.push_back(lazy_view(i < first_gradient ? slab_of(saved.argument(i - first_argument))
                                                     : gradients[i - first_gradient]));
      }
    }
    std::vector<Tensor> results =
        fragment.replay(session(), slabs, std::array{saved.random, take_draws(draws)});
    MaybeTensors found = finish(results, saved.arguments);
    deliver_to_leaves(found);
    return found;
  } catch (const Error& error) {
    raise(error);
  }
};

/// Captures a forward pass, and then a backward pass.
class Tracer {
 public:
  at::Tensor argument(const at::Tensor& like) {
    Geometry geometry(like);
    geometry.offset = 0;
    const at::Tensor tensor = placeholder(geometry, like.is_contiguous() ? 0 : reach_of(like));
    const NodeId node = node_of(tensor);
    arguments_.push_back({.tensor = tensor, .geometry = geometry, .first = node, .latest = node});
    return tensor;
  }

  void end_forward(const MaybeTensors& outputs) {
    std::set<const c10::StorageImpl*> storages;
    for (const Argument& each : arguments_) storages.insert(storage_of(each.tensor));
    for (const auto& output : outputs) {
      TORCH_CHECK(!output || storages.insert(storage_of(*output)).second,
                  "an output shares its storage");
    }
    forward_results_ = close(forward_, outputs, /*state=*/0);
    forward_.end = capture_->position();
    for (Argument& each : arguments_) {
      const bool is_unwritten = each.latest == each.first && !each.geometry.is_empty();
      if (is_unwritten) each.latest = capture_->renew(lazy_view(each.tensor));
      each.in_backward = is_unwritten ? each.latest : each.first;
    }
    generator_.emplace(lazy::Capture::marked_state(1));
  }

  at::Tensor gradient(const at::Tensor& output) {
    const at::Tensor tensor =
        placeholder(Geometry(at::empty_like(output, {}, c10::MemoryFormat::Contiguous)), 0);
    gradients_.push_back(node_of(tensor));
    return tensor;
  }

  /// With no `gradients`, the forward pass saves nothing.
  std::pair<Forward, Backward> finish(const std::optional<MaybeTensors>& gradients) {
    Backward backward;
    if (gradients) {
      const std::vector<NodeId> results = close(backward, *gradients, /*state=*/1);
      std::vector<NodeId>& saved = forward_.saved_nodes;
      for (const Pass::Write& write : forward_.writes)
        saved.push_back(arguments_[write.argument].first);
      std::ranges::copy(capture_->read_across(forward_.end, results), std::back_inserter(saved));
      for (size_t i = 0; i < arguments_.size(); ++i) {
        const auto place = std::ranges::find(saved, arguments_[i].first);
        if (place != saved.end()) forward_.snapshots[i] = place - saved.begin();
      }
      backward.fragment = backward_fragment(forward_, results);
      forward_results_.insert(forward_results_.end(), saved.begin(), saved.end());
    }
    forward_.fragment =
        capture_->fragment(argument_nodes(&Argument::first), forward_results_, 0, forward_.end);
    return {std::move(forward_), std::move(backward)};
  }

  /// One more backward pass for a forward pass that was captured before.
  Backward finish_for(const Forward& forward, const MaybeTensors& gradients) {
    TORCH_CHECK(forward.end == forward_.end, "the forward pass has changed");
    Backward backward;
    backward.fragment = backward_fragment(forward, close(backward, gradients, /*state=*/1));
    return backward;
  }

  void leave() {
    generator_.reset();
    capture_.reset();
  }

 private:
  struct Argument {
    at::Tensor tensor;
    Geometry geometry;
    NodeId first;
    NodeId latest;
    /// What the backward pass takes from the argument itself, and not from a saved value.
    NodeId in_backward = 0;
    int64_t version = 0;
  };

  static const c10::StorageImpl* storage_of(const at::Tensor& tensor) {
    return tensor.storage().unsafeGetStorageImpl();
  }

  /// Its storage has the geometry's sizes, or else one axis of that `size`.
  at::Tensor placeholder(const Geometry& geometry, int64_t size) {
    if (geometry.is_empty()) return geometry.over({});
    const Dims sizes = size > 0 ? Dims(size) : Dims(std::span(geometry.sizes));
    return geometry.over(
        capture_->placeholder({.dtype = *dtype_of(geometry.dtype), .sizes = sizes}));
  }

  /// An empty tensor has the first node, which nothing reads.
  NodeId node_of(const at::Tensor& tensor) {
    TORCH_CHECK(find_cell(tensor) != nullptr, "a tensor is not on the device");
    return tensor.numel() > 0 ? capture_->node_of(lazy_view(tensor)) : 0;
  }

  std::vector<NodeId> argument_nodes(NodeId Argument::* which) const {
    std::vector<NodeId> nodes;
    nodes.reserve(arguments_.size());
    for (const Argument& each : arguments_) nodes.push_back(each.*which);
    return nodes;
  }

  /// Describes the pass that has just been recorded, and returns the nodes of its results.
  std::vector<NodeId> close(Pass& pass, const MaybeTensors& outputs, uint32_t state) {
    std::vector<NodeId> results;
    for (const auto& output : outputs) {
      pass.outputs.push_back(output ? std::optional(Geometry(*output)) : std::nullopt);
      if (!output) continue;
      if (const NodeId node = node_of(*output); output->numel() > 0) results.push_back(node);
    }
    for (size_t i = 0; i < arguments_.size(); ++i) {
      Argument& each = arguments_[i];
      TORCH_CHECK(Geometry(each.tensor) == each.geometry, "an argument has changed its shape");
      const NodeId node = node_of(each.tensor);
      if (std::exchange(each.latest, node) == node) continue;
      const int64_t version = version_of(each.tensor);
      pass.writes.push_back({i, std::exchange(each.version, version) != version});
      results.push_back(node);
    }
    const lazy::RandomState first = lazy::Capture::marked_state(state);
    TORCH_CHECK(generator_->state().seed == first.seed, "the generator has been seeded");
    pass.draws = generator_->state().counter - first.counter;
    return results;
  }

  lazy::Fragment backward_fragment(const Forward& forward, std::span<const NodeId> results) {
    std::vector<NodeId> parameters = forward.saved_nodes;
    std::ranges::copy(argument_nodes(&Argument::in_backward), std::back_inserter(parameters));
    parameters.insert(parameters.end(), gradients_.begin(), gradients_.end());
    return capture_->fragment(parameters, results, forward.end, capture_->position());
  }

  std::optional<lazy::Capture> capture_{std::in_place, session()};
  std::optional<SubstituteGenerator> generator_{lazy::Capture::marked_state(0)};
  std::vector<Argument> arguments_;
  std::vector<NodeId> gradients_;
  Forward forward_;
  std::vector<NodeId> forward_results_;
};

/// Whether PyTorch would not miss the ops that a replay passes by.
bool may_replay() {
  const c10::DispatchKeySet included = c10::impl::tls_local_dispatch_key_set().included_;
  return (is_unobserved() || included == c10::DispatchKeySet(c10::DispatchKey::BackendSelect)) &&
         !at::SavedTensorDefaultHooks::get_hooks() && !torch::autograd::AnomalyMode::is_enabled() &&
         !lazy::is_capturing();
}

bool is_ordinary(py::handle value) {
  if (!THPVariable_CheckExact(value.ptr())) return false;
  const at::Tensor& tensor = THPVariable_Unpack(value.ptr());
  constexpr c10::DispatchKeySet kSpecial({c10::DispatchKey::Python, c10::DispatchKey::ZeroTensor});
  return find_cell(tensor) != nullptr && is_computable(tensor) && !tensor.is_nested() &&
         !tensor.key_set().has_any(kSpecial);
}

/// All that a capture depends on, beyond what PyTorch's guards hold fixed. None if the tensors
/// cannot be replayed with.
py::object signature(const py::sequence& tensors) {
  if (!may_replay()) return py::none();

  std::vector<int64_t> words = {c10::GradMode::is_enabled(), cuda::allow_tf32(),
                                allows_fused_attention()};
  ska::flat_hash_map<const Cell*, size_t> first_with;
  for (const py::handle value : tensors) {
    if (!is_ordinary(value)) return py::none();
    const at::Tensor& tensor = THPVariable_Unpack(value.ptr());
    const size_t storage = first_with.emplace(find_cell(tensor), first_with.size()).first->second;
    words.insert(words.end(),
                 {static_cast<int64_t>(storage), static_cast<int64_t>(tensor.scalar_type()),
                  tensor.requires_grad(), tensor.dim()});
    words.insert(words.end(), tensor.sizes().begin(), tensor.sizes().end());
    words.insert(words.end(), tensor.strides().begin(), tensor.strides().end());
  }
  return py::bytes(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t));
}

}  // namespace

void define_replay(py::module_& module) {
  module.def("signature", signature);
  module.def("may_replay", may_replay);
  module.def("is_ordinary", is_ordinary);
  py::class_<Saved>(module, "Saved")
      .def_readonly("arguments", &Saved::arguments)
      .def("earlier_arguments", &Saved::earlier_arguments)
      .def("with_same_draws", [](const Saved& saved, const py::function& function) {
        const SubstituteGenerator generator(saved.random);
        return function();
      });
  py::class_<Forward>(module, "Forward")
      .def("__call__", torch::wrap_pybind_function([](const Forward& pass, TorchTensors arguments) {
             return pass(std::move(arguments));
           }))
      .def_property_readonly("written", &Forward::written);
  py::class_<Backward>(module, "Backward")
      .def("__call__", torch::wrap_pybind_function(
                           [](const Backward& pass, const Saved& saved,
                              const TorchTensors& gradients) { return pass(saved, gradients); }));
  py::class_<Tracer>(module, "Tracer")
      .def(py::init())
      .def("argument", &Tracer::argument)
      .def("end_forward", &Tracer::end_forward)
      .def("gradient", &Tracer::gradient)
      .def("finish", &Tracer::finish)
      .def("finish_for", &Tracer::finish_for)
      .def("close", &Tracer::leave);
}

}  // namespace tarry::python
