#include "lazy/autograd/trace.h"

#include <set>

#include "lazy/autograd/joint.h"
#include "lazy/recording/capture.h"
#include "lazy/recording/primitives.h"
#include "tarry/autograd.h"
#include "tarry/grad_mode.h"
#include "tarry/modes.h"

namespace tarry::lazy {
namespace {

using graph::NodeId;

constexpr std::string_view kName = "Replayed";

std::vector<Tensor> replayed(const Fragment& fragment, Session& session,
                             const std::vector<Tensor>& offered, RandomState random) {
  std::vector<Tensor> used;
  used.reserve(fragment.parameters.size());
  for (const size_t i : fragment.parameters) used.push_back(offered[i]);
  return fragment.replay(session, used, {&random, 1});
}

}  // namespace

Trace::Trace(const std::function<Tensors(const Tensors&)>& function, const Tensors& arguments)
    : argument_count_(arguments.size()), session_(impl(arguments.at(0), kName).session()) {
  std::set<std::weak_ptr<Storage>, std::owner_less<>> used;
  {
    const OpObserver observer(ObserverLevel::BelowAutograd, [&](const ObservedOp& op) {
      for (const auto* tensors : {&op.inputs, &op.outputs}) {
        for (const Tensor& each : *tensors) used.insert(impl(each).storage);
      }
    });
    capture(function, arguments);
  }
  // A replay would take any tensor that has outlived the capture for a constant.
  for (const auto& handle : used) {
    if (const std::shared_ptr<Storage> storage = handle.lock())
      fail("{}: it uses or keeps a tensor of shape {} that is neither an input nor the module's",
           kName, storage->type.sizes);
  }
}

void Trace::capture(const std::function<Tensors(const Tensors&)>& function,
                    const Tensors& arguments) {
  Capture capture(session_);
  const ReplayedRandomness marked(Capture::marked_state(0));
  const auto node_of = [&](const Tensor& x) {
    if (impl(x, kName).layout.numel() == 0)
      fail("{}: a tensor of shape {} is empty", kName, x.sizes());
    return capture.node_of(record::copy(kName, x, impl(x).type()));
  };
  Tensors placeholders;
  std::vector<NodeId> parameters;
  for (const Tensor& argument : arguments) {
    placeholders.push_back(capture.placeholder(impl(argument, kName).type()));
    parameters.push_back(node_of(placeholders.back()));
    if (tracks(argument)) placeholders.back().requires_grad_();
  }

  std::vector<NodeId> results;
  Tensors roots;
  for (const Tensor& output : function(placeholders)) {
    results.push_back(node_of(output));
    if (tracks(output)) {
      tracked_outputs_.push_back(outputs_.size());
      roots.push_back(output);
    }
    outputs_.push_back(impl(output).type());
  }
  for (size_t i = 0; i < placeholders.size(); ++i) {
    if (impl(placeholders[i]).storage->writes == 0) continue;
    if (tracks(placeholders[i])) fail("{}: it writes to a tensor that needs a gradient", kName);
    written_.push_back(i);
    results.push_back(node_of(placeholders[i]));
  }
  const NodeId boundary = capture.position();
  draws_ = random_state().counter - Capture::marked_state(0).counter;

  if (!roots.empty()) {
    autograd::GradOptions options;
    std::vector<NodeId> offered = parameters;
    for (size_t i = 0; i < placeholders.size(); ++i) {
      if (std::ranges::count(written_, i) == 0) offered[i] = capture.renew(placeholders[i]);
    }
    for (const Tensor& root : roots)
      offered.push_back(
          node_of(options.grad_outputs.emplace_back(capture.placeholder(impl(root).type()))));
    Tensors leaves;
    std::ranges::copy_if(placeholders, std::back_inserter(leaves),
                         [](const Tensor& x) { return tracks(x); });
    const Tensors found = autograd::grad(roots, leaves, options);
    std::vector<NodeId> gradients;
    for (size_t i = 0, leaf = 0; i < placeholders.size(); ++i) {
      if (!tracks(placeholders[i]) || !found[leaf++].defined()) continue;
      with_gradients_.push_back(i);
      gradients.push_back(node_of(found[leaf - 1]));
    }
    const std::vector<NodeId> saved = capture.read_across(boundary, gradients);
    offered.insert(offered.begin(), saved.begin(), saved.end());
    backward_ = capture.fragment(offered, gradients, boundary, capture.position());
    results.insert(results.end(), saved.begin(), saved.end());
  }
  forward_ = capture.fragment(parameters, results, 0, boundary);
}

Trace::Tensors Trace::replay(const Tensors& arguments) const {
  for (const size_t i : written_) {
    const auto storage_of = [](const Tensor& x) { return impl(x).storage.get(); };
    if (std::ranges::count(arguments, storage_of(arguments[i]), storage_of) > 1)
      fail("{}: it writes to a tensor that it is given twice", kName);
  }
  const RandomState random = take_random_states(draws_);
  const Tensors results = replayed(forward_, session_, arguments, random);
  auto next = results.begin();
  Tensors outputs;
  for (const graph::Type& type : outputs_) outputs.push_back(next++->view(type.sizes));
  Tensors kept(next + std::ssize(written_), results.end());
  kept.insert(kept.end(), arguments.begin(), arguments.end());
  for (const size_t i : written_)
    record::write(kName, arguments[i], next++->view(arguments[i].sizes()));
  if (tracked_outputs_.empty()) return outputs;

  // Only what the backward pass reads is kept alive, and must stay unchanged.
  Tensors needed(kept.size());
  for (const size_t i : backward_.parameters) {
    if (i < kept.size()) needed[i] = kept[i];
  }
  Tensors tracked;
  for (const size_t i : tracked_outputs_) tracked.push_back(outputs[i]);
  tracked = with_history(
      kName, std::move(tracked), arguments,
      [trace = shared_from_this(), saved = save_all(needed), random](const Tensors& given) {
        return trace->gradients(get_all(kName, saved), given, random);
      });
  for (size_t i = 0; i < tracked.size(); ++i) outputs[tracked_outputs_[i]] = tracked[i];
  return outputs;
}

Trace::Tensors Trace::gradients(Tensors kept, const Tensors& given,
                                RandomState forward_draws) const {
  if (grad_enabled()) fail("{}: it has no second derivative", kName);
  for (size_t i = 0; i < given.size(); ++i) {
    const graph::Type& type = outputs_[tracked_outputs_[i]];
    kept.push_back(given[i].defined() ? record::copy(kName, given[i], type)
                                      : record::fill(kName, session_, Literal(0), type));
  }
  const Tensors found = replayed(backward_, session_, kept, forward_draws);
  Tensors all(argument_count_);
  for (size_t i = 0; i < found.size(); ++i) all[with_gradients_[i]] = found[i];
  return all;
}

}  // namespace tarry::lazy
