// PyTorch composes a recurrent layer from a few ops for each step in time, and its autograd has
// nodes for each. Here a step has only the matmul that must wait for the step before. Those of the
// input and of the weights' gradients are each one matmul, over all the steps.
//
// Sequences are *packed*: the rows of one step follow those of another. A step that has fewer rows
// than the batch leaves the rest of the state as it was.

#include "python/bridge/recurrence.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include <ATen/SavedTensorHooks.h>
#include <c10/core/InferenceMode.h>
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "lazy/ops/activation_formulas.h"
#include "python/bridge/device.h"
#include "python/bridge/interpreter.h"
#include "python/bridge/shortcut.h"
#include "python/lowerings/recurrent.h"

namespace tarry::python {
namespace {

using Given = std::vector<at::Tensor>;

/// The weights of the input and of the hidden state, and then their biases if there are any.
struct Weights {
  explicit Weights(const Tensors& all) : input(all.at(0)), hidden(all.at(1)) {
    if (all.size() > 2) std::tie(input_bias, hidden_bias) = std::tie(all[2], all.at(3));
  }

  Tensor input;
  Tensor hidden;
  Tensor input_bias;
  Tensor hidden_bias;
};

/// Calls `step` for each step in time, with the rows that it has of the state and of each of
/// `packed`. That changes its part of the state, and returns its rows of some packed results.
template <typename Step>
Tensors over_time(const std::vector<int64_t>& batch_sizes, bool is_reversed, Tensors& state,
                  const Tensors& packed, const Step& step) {
  const size_t length = batch_sizes.size();
  std::vector<int64_t> starts(length);
  std::exclusive_scan(batch_sizes.begin(), batch_sizes.end(), starts.begin(), int64_t{0});
  Tensors joined;
  for (size_t turn = 0; turn < length; ++turn) {
    const size_t time = is_reversed ? length - 1 - turn : turn;
    const int64_t rows = batch_sizes[time];
    const bool is_whole = rows == state[0].size(0);
    Tensors active = state;
    for (Tensor& each : active) each = is_whole ? each : each.slice(0, 0, rows);
    Tensors given = packed;
    for (Tensor& each : given) each = each.narrow(0, starts[time], rows);

    const Tensors results = step(active, given);
    // A `cat` at the end would be a kernel of its own, and another one for each length.
    for (size_t i = 0; i < results.size(); ++i) {
      if (turn == 0)
        joined.push_back(zeros({packed[0].size(0), results[i].size(1)}, results[i].dtype()));
      joined[i].narrow(0, starts[time], rows).copy_(results[i]);
    }
    for (size_t i = 0; i < state.size(); ++i)
      state[i] = is_whole ? active[i] : cat({active[i], state[i].slice(0, rows)}, 0);
  }
  return joined;
}

Tensors lazy_views(const Given& given) {
  Tensors views;
  std::ranges::transform(given, std::back_inserter(views), lazy_view);
  return views;
}

Given all_to_torch(const Tensors& values) {
  Given all;
  for (const Tensor& value : values) all.push_back(to_torch(value));
  return all;
}

/// One kind of recurrent layer. A step changes `state`, and returns its output and then what the
/// gradients need, which ends with the hidden state that it was given. A step back is given those,
/// with the output's gradient in place of the output. It changes the state's gradient, and returns
/// the gradients of the input's gates and then, if they differ, of the hidden state's.
struct Cell {
  /// Whether the two biases are only ever added together, so that the input's gates take both.
  bool joins_biases;
  std::function<Tensors(Tensors& state, const Tensors& rows)> step;
  std::function<Tensors(Tensors& of_state, const Tensors& rows)> step_back;
};

Cell gru(const Weights& weights) {
  const auto step = [&weights, to_gates = weights.hidden.t()](Tensors& state, const Tensors& rows) {
    const auto [hidden, workspace] =
        gru_cell(rows[0], state[0].matmul(to_gates), state[0], {}, weights.hidden_bias);
    state = {hidden};
    return Tensors{hidden, workspace};
  };
  const auto step_back = [&weights](Tensors& of_state, const Tensors& rows) {
    const auto& [of_output, workspace] = std::tie(rows[0], rows[1]);
    const auto [of_input, of_hidden, kept, no_bias, no_other_bias] =
        gru_cell_gradients(of_state[0] + of_output, workspace, /*has_bias=*/false);
    of_state = {kept + of_hidden.matmul(weights.hidden)};
    return Tensors{of_input, of_hidden};
  };
  return {.joins_biases = false, .step = step, .step_back = step_back};
}

Cell lstm(const Weights& weights) {
  const auto step = [to_gates = weights.hidden.t()](Tensors& state, const Tensors& rows) {
    const auto [old_hidden, old_cell] = std::pair(state[0], state[1]);
    const auto [hidden, cell, workspace] =
        lstm_cell(rows[0], old_hidden.matmul(to_gates), old_cell, {}, {});
    state = {hidden, cell};
    return Tensors{hidden, workspace, old_cell, cell, old_hidden};
  };
  const auto step_back = [&weights](Tensors& of_state, const Tensors& rows) {
    const auto& [of_output, workspace, old_cell, cell] =
        std::tie(rows[0], rows[1], rows[2], rows[3]);
    const auto [of_gates, of_cell, no_bias] = lstm_cell_gradients(
        of_state[0] + of_output, of_state[1], old_cell, cell, workspace, /*has_bias=*/false);
    of_state = {of_gates.matmul(weights.hidden), of_cell};
    return Tensors{of_gates};
  };
  return {.joins_biases = true, .step = step, .step_back = step_back};
}

/// Of nn.RNN.
Cell elman(const Weights& weights, bool rectifies) {
  const auto step = [rectifies, to_gates = weights.hidden.t()](Tensors& state,
                                                               const Tensors& rows) {
    const Tensor old_hidden = state[0];
    const Tensor gate = rows[0] + old_hidden.matmul(to_gates);
    state = {rectifies ? gate.relu() : gate.tanh()};
    return Tensors{state[0], state[0], old_hidden};
  };
  const auto step_back = [&weights, rectifies](Tensors& of_state, const Tensors& rows) {
    const auto& [of_output, hidden] = std::tie(rows[0], rows[1]);
    const Tensor g = of_state[0] + of_output;
    const Tensor of_gate = rectifies ? lazy::threshold_gradient(g, hidden, Literal(0))
                                     : lazy::kTanhGradient(g, hidden);
    of_state = {of_gate.matmul(weights.hidden)};
    return Tensors{of_gate};
  };
  return {.joins_biases = true, .step = step, .step_back = step_back};
}

Cell cell_for(std::string_view op, const Weights& weights) {
  if (op == "lstm") return lstm(weights);
  if (op == "gru") return gru(weights);
  return elman(weights, /*rectifies=*/op == "rnn_relu");
}

/// `op` is PyTorch's name for the layer. Returns the last state, and then what the steps returned.
std::pair<Given, Given> recur(const std::string& op, const at::Tensor& x, const Given& first_state,
                              const Given& given, const std::vector<int64_t>& batch_sizes,
                              bool is_reversed) try {
  const OnCurrentStream on_stream;
  const Weights weights(lazy_views(given));
  Tensors state = lazy_views(first_state);
  const Cell cell = cell_for(op, weights);
  const Tensor bias = cell.joins_biases && weights.input_bias.defined()
                          ? weights.input_bias + weights.hidden_bias
                          : weights.input_bias;
  const Tensor gates = linear(lazy_view(x), weights.input, bias);
  const Tensors results = over_time(batch_sizes, is_reversed, state, {gates}, cell.step);
  return {all_to_torch(state), all_to_torch(results)};
} catch (const Error& error) {
  raise(error);
}

/// `packed` is what recur() gave, with the output's gradient in place of the output. Returns the
/// gradients of `x`, of the first state and of the weights.
Given recur_backward(const std::string& op, const at::Tensor& x, const Given& of_last_state,
                     const Given& given, const Given& packed,
                     const std::vector<int64_t>& batch_sizes, bool is_reversed) try {
  const OnCurrentStream on_stream;
  const Weights weights(lazy_views(given));
  Tensors gradients = lazy_views(of_last_state);
  const Tensors saved = lazy_views(packed);
  const Tensors of_gates =
      over_time(batch_sizes, !is_reversed, gradients, saved, cell_for(op, weights).step_back);
  const Tensor& of_input = of_gates.front();
  const Tensor& of_hidden = of_gates.back();
  const Tensor hidden = saved.back().slice(1, -weights.hidden.size(1));

  gradients.insert(gradients.begin(), of_input.matmul(weights.input));
  gradients.push_back(of_input.t().matmul(lazy_view(x)));
  gradients.push_back(of_hidden.t().matmul(hidden));
  if (weights.input_bias.defined())
    gradients.insert(gradients.end(), {of_input.sum(0), of_hidden.sum(0)});
  return all_to_torch(gradients);
} catch (const Error& error) {
  raise(error);
}

bool may_recur(const Given& tensors) {
  // Inference mode takes keys from the thread and from its new tensors, but watches nothing.
  const c10::InferenceMode as_if_outside(false);
  const auto suits = [](const at::Tensor& each) {
    return kPlainKeys.isSupersetOf(each.key_set()) && each.device().type() == kDeviceType &&
           each.is_floating_point() && is_computable(each) && each.numel() > 0;
  };
  // A checkpoint must save the same tensors both times, even if a mode watches only one of them.
  return is_unobserved() && !at::SavedTensorDefaultHooks::get_hooks() &&
         std::ranges::all_of(tensors, suits);
}

}  // namespace

void define_recurrence(pybind11::module_& module) {
  module.def("may_recur", may_recur);
  module.def("recur", torch::wrap_pybind_function(recur));
  module.def("recur_backward", torch::wrap_pybind_function(recur_backward));
}

}  // namespace tarry::python
