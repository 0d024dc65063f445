#include <unordered_set>
#include <utility>

#include "lazy/autograd/node.h"
#include "lazy/recording/storage_state.h"
#include "lazy/recording/transaction.h"
#include "tarry/creation.h"
#include "tarry/grad_mode.h"
#include "tarry/optim.h"

// A stored state has "format_version", and for each parameter N that has any, "N.step" and one
// tensor for each role, such as "N.exp_avg". The step is the first role's count of writes.

namespace tarry::optim {
namespace {

using lazy::impl;

constexpr int64_t kStateVersion = 1;
constexpr const char* kVersionKey = "format_version";
constexpr const char* kStepRole = ".step";

/// Takes the tensor of that name out of `state`.
Tensor take(TensorMap& state, const std::string& name, const Dims& shape) {
  const auto found = state.extract(name);
  if (found.empty() || !lazy::has_value(found.mapped()))
    fail("load_state_dict: '{}' is missing", name);
  if (found.mapped().sizes() != shape)
    fail("load_state_dict: '{}' has the shape {}, and should have {}", name, found.mapped().sizes(),
         shape);
  return found.mapped().detach();
}

}  // namespace

Optimizer::Optimizer(const std::vector<Tensor>& parameters, std::vector<const char*> roles)
    : roles_(std::move(roles)) {
  add_group(parameters);
}

void Optimizer::add_group(const std::vector<Tensor>& parameters) {
  if (parameters.empty()) fail("optimizer: there are no parameters");
  std::unordered_set<const lazy::TensorImpl*> seen;
  for (const Tensor& parameter : parameters_) seen.insert(&impl(parameter));
  for (const Tensor& parameter : parameters) {
    const lazy::TensorImpl& self = impl(parameter, "optimizer");
    if (parameter.requires_grad() && !lazy::is_leaf(parameter)) {
      fail("optimizer: parameter {} is computed from other tensors", seen.size());
    }
    if (!seen.insert(&self).second) fail("optimizer: parameter {} is listed twice", seen.size());
  }
  parameters_.insert(parameters_.end(), parameters.begin(), parameters.end());
  group_of_.resize(parameters_.size(), group_of_.empty() ? 0 : group_count());
  states_.resize(parameters_.size(), std::vector<Tensor>(roles_.size()));
}

size_t Optimizer::checked(size_t group) const {
  if (group >= group_count())
    fail("optimizer: there is no group {}, only {}", group, group_count());
  return group;
}

void Optimizer::for_each_gradient(
    const std::function<void(size_t, const Tensor&, const Tensor&)>& update) const {
  const NoGradGuard no_grad;
  const lazy::TransactionScope whole_step;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (const Tensor gradient = parameters_[i].grad(); gradient.defined())
      update(i, parameters_[i], gradient);
  }
}

void Optimizer::zero_grad() {
  for (const Tensor& parameter : parameters_) impl(parameter).grad = Tensor();
}

const Tensor& Optimizer::state(size_t parameter, size_t role) {
  Tensor& kept = states_[parameter][role];
  if (!lazy::has_value(kept)) {
    kept = zeros_like(parameters_[parameter]);
    lazy::name_after(kept, impl(parameters_[parameter]), roles_[role]);
  }
  return kept;
}

TensorMap Optimizer::state_dict() const {
  TensorMap stored = {{kVersionKey, tensor({kStateVersion}, {})}};
  for (size_t i = 0; i < states_.size(); ++i) {
    if (!lazy::has_value(states_[i][0])) continue;
    const std::string number = std::to_string(i);
    stored[number + kStepRole] =
        tensor({static_cast<int64_t>(lazy::write_count(states_[i][0]))}, {});
    for (size_t role = 0; role < roles_.size(); ++role)
      stored[number + roles_[role]] = states_[i][role].detach();
  }
  return stored;
}

void Optimizer::load_state_dict(const TensorMap& state) {
  TensorMap left = state;
  if (const auto version = take(left, kVersionKey, {}).item<int64_t>(); version != kStateVersion) {
    fail("load_state_dict: the state has format version {}, and this build reads {}", version,
         kStateVersion);
  }
  std::vector states(parameters_.size(), std::vector<Tensor>(roles_.size()));
  for (size_t i = 0; i < states.size(); ++i) {
    const std::string number = std::to_string(i);
    if (!left.contains(number + kStepRole) && !left.contains(number + roles_[0])) continue;
    const auto steps = take(left, number + kStepRole, {}).item<int64_t>();
    if (steps < 0) fail("load_state_dict: '{}{}' is negative", number, kStepRole);
    const Tensor& parameter = parameters_[i];
    for (size_t role = 0; role < roles_.size(); ++role) {
      Tensor& loaded = states[i][role];
      loaded = take(left, number + roles_[role], parameter.sizes())
                   .to(parameter.device())
                   .to(parameter.dtype())
                   .clone();
      lazy::name_after(loaded, impl(parameter), roles_[role]);
      lazy::set_write_count(loaded, steps);
    }
  }
  if (!left.empty()) fail("load_state_dict: the optimizer has no '{}'", left.begin()->first);
  states_ = std::move(states);
}

}  // namespace tarry::optim
