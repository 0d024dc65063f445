#include <algorithm>
#include <unordered_set>

#include "graph/fail.h"
#include "lazy/recording/storage_state.h"
#include "tarry/nn.h"

namespace tarry::nn {
namespace {

using Named = std::vector<std::pair<std::string, Tensor>>;

Named without_repeats(Named named) {
  std::unordered_set<const void*> seen;
  std::erase_if(named,
                [&](const auto& entry) { return !seen.insert(&lazy::impl(entry.second)).second; });
  return named;
}

}  // namespace

struct Module::State {
  Named parameters;
  Named buffers;
  bool training = true;
  std::vector<std::pair<std::string, std::shared_ptr<State>>> children;
  std::unordered_set<std::string> names;

  /// Its own, then its submodules', by every path.
  void collect(Named State::* kind, const std::string& prefix, Named& found) const {
    for (const auto& [name, tensor] : this->*kind) found.emplace_back(prefix + name, tensor);
    for (const auto& [name, child] : children) child->collect(kind, prefix + name + ".", found);
  }

  Named all(std::initializer_list<Named State::*> kinds = {&State::parameters,
                                                           &State::buffers}) const {
    Named found;
    for (const auto kind : kinds) collect(kind, "", found);
    return found;
  }

  bool contains(const State& other) const {
    return this == &other || std::ranges::any_of(children, [&](const auto& child) {
             return child.second->contains(other);
           });
  }

  void list_training(std::vector<bool>& flags) const {
    flags.push_back(training);
    for (const auto& [name, child] : children) child->list_training(flags);
  }

  void set_training(bool on) {
    training = on;
    for (const auto& [name, child] : children) child->set_training(on);
  }

  void claim(std::string_view caller, const std::string& name) {
    if (name.empty() || name.find('.') != std::string::npos) {
      fail("{}: a name is not empty and has no dot, got '{}'", caller, name);
    }
    if (!names.insert(name).second) fail("{}: '{}' is taken", caller, name);
  }
};

Module::Module() : state_(std::make_shared<State>()) {}

Tensor Module::register_parameter(const std::string& name, Tensor tensor) {
  const lazy::TensorImpl& self = lazy::impl(tensor, "register_parameter");
  if (!graph::is_float(self.dtype()) || !self.layout.is_injective()) {
    fail(
        "register_parameter: '{}' must be floating-point and not expanded, got {}{} with strides "
        "{}",
        name, self.dtype(), self.layout.sizes, self.layout.strides);
  }
  state_->claim("register_parameter", name);
  tensor.requires_grad_();
  lazy::set_name(tensor, name);
  state_->parameters.emplace_back(name, tensor);
  return tensor;
}

Tensor Module::register_buffer(const std::string& name, Tensor tensor) {
  if (!lazy::impl(tensor, "register_buffer").layout.is_injective() || tensor.requires_grad()) {
    fail("register_buffer: '{}' must not be expanded or require a gradient", name);
  }
  state_->claim("register_buffer", name);
  lazy::set_name(tensor, name);
  state_->buffers.emplace_back(name, tensor);
  return tensor;
}

void Module::add_child(const std::string& name, const Module& child) {
  if (child.state_->contains(*state_)) fail("register_module: '{}' would contain itself", name);
  state_->claim("register_module", name);
  state_->children.emplace_back(name, child.state_);
  for (const auto& [inner, tensor] : child.state_->all())
    lazy::set_name(tensor, fmt::format("{}.{}", name, inner));
}

Named Module::named_parameters() const {
  return without_repeats(state_->all({&State::parameters}));
}
Named Module::named_buffers() const { return without_repeats(state_->all({&State::buffers})); }

TensorMap Module::state_dict() const {
  TensorMap state;
  for (const auto& [name, tensor] : state_->all()) state[name] = tensor.detach();
  return state;
}

void Module::load_state_dict(const TensorMap& state) {
  const TensorMap own = state_dict();
  for (const auto& [name, tensor] : state) {
    if (!own.contains(name)) fail("load_state_dict: the module has no '{}'", name);
  }
  std::vector<std::pair<Tensor, Tensor>> copies;
  for (const auto& [name, tensor] : own) {
    const auto given = state.find(name);
    if (given == state.end() || !lazy::has_value(given->second))
      fail("load_state_dict: '{}' is missing", name);
    if (given->second.sizes() != tensor.sizes()) {
      fail("load_state_dict: '{}' has the shape {}, and the module's {}", name,
           given->second.sizes(), tensor.sizes());
    }
    // A clone keeps the value, should it be one of the module's own that is overwritten first.
    copies.emplace_back(tensor, given->second.detach().to(tensor.device()).clone());
  }
  for (const auto& [tensor, value] : copies) tensor.copy_(value);
}

void Module::train(bool on) { state_->set_training(on); }
std::vector<bool> Module::training_flags() const {
  std::vector<bool> flags;
  state_->list_training(flags);
  return flags;
}

bool Module::is_training() const { return state_->training; }

std::vector<Tensor> Module::parameters() const {
  std::vector<Tensor> tensors;
  for (const auto& [name, tensor] : named_parameters()) tensors.push_back(tensor);
  return tensors;
}

void Module::to(Device device) {
  // Every copy is made before any takes effect, so a failure leaves the module where it was.
  std::vector<std::pair<Tensor, Tensor>> moves;
  const Named named = without_repeats(state_->all());
  for (const auto& [name, parameter] : named) {
    for (const Tensor& tensor : {parameter, parameter.grad()}) {
      if (tensor.defined() && tensor.device() != device) {
        moves.emplace_back(tensor, tensor.detach().to(device));
      }
    }
  }
  for (const auto& [tensor, moved] : moves) lazy::impl(tensor).rebind(lazy::impl(moved));
  for (const auto& [name, parameter] : named) {
    lazy::set_name(parameter, name);
    if (const Tensor gradient = parameter.grad(); gradient.defined())
      lazy::name_after(gradient, lazy::impl(parameter), ".grad");
  }
}

}  // namespace tarry::nn
