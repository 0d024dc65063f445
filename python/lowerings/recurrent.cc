#include "python/lowerings/recurrent.h"

#include "lazy/ops/activation_formulas.h"

namespace tarry::python {
namespace {

using lazy::kSigmoidGradient;
using lazy::kTanhGradient;

Tensors gates_of(const Tensor& matmuls, const Tensor& bias, int64_t count) {
  const Tensor gates = bias.defined() ? matmuls + bias : matmuls;
  require(gates.dim() == 2 && gates.size(1) % count == 0);
  return gates.chunk(count, 1);
}

}  // namespace

std::tuple<Tensor, Tensor, Tensor> lstm_cell(const Tensor& of_input, const Tensor& of_hidden,
                                             const Tensor& cell, const Tensor& input_bias,
                                             const Tensor& hidden_bias) {
  const Tensors gate =
      gates_of(of_input + of_hidden, input_bias.defined() ? input_bias + hidden_bias : Tensor(), 4);
  const Tensors opened = {gate[0].sigmoid(), gate[1].sigmoid(), gate[2].tanh(), gate[3].sigmoid()};
  const Tensor next = opened[1] * cell + opened[0] * opened[2];
  return {opened[3] * next.tanh(), next, cat(opened, 1)};
}

std::tuple<Tensor, Tensor, Tensor> lstm_cell_gradients(const Tensor& of_hidden,
                                                       const Tensor& of_next, const Tensor& cell,
                                                       const Tensor& next, const Tensor& workspace,
                                                       bool has_bias) {
  const Tensors opened = gates_of(workspace, {}, 4);
  const Tensor g = of_hidden.defined() ? of_hidden : zeros_like(next);
  Tensor total = kTanhGradient(g * opened[3], next.tanh());
  if (of_next.defined()) total = total + of_next;
  const Tensor gates = cat(
      {kSigmoidGradient(total * opened[2], opened[0]), kSigmoidGradient(total * cell, opened[1]),
       kTanhGradient(total * opened[0], opened[2]), kSigmoidGradient(g * next.tanh(), opened[3])},
      1);
  return {gates, total * opened[1], has_bias ? gates.sum(0) : Tensor()};
}

std::tuple<Tensor, Tensor> gru_cell(const Tensor& of_input, const Tensor& of_hidden,
                                    const Tensor& hidden, const Tensor& input_bias,
                                    const Tensor& hidden_bias) {
  const Tensors x = gates_of(of_input, input_bias, 3);
  const Tensors h = gates_of(of_hidden, hidden_bias, 3);
  const Tensor reset = (x[0] + h[0]).sigmoid();
  const Tensor keep = (x[1] + h[1]).sigmoid();
  const Tensor fresh = (x[2] + reset * h[2]).tanh();
  // Backward reads the last part where it came from, so that is one which is kept in any case.
  return {fresh + keep * (hidden - fresh), cat({reset, keep, fresh, h[2], hidden}, 1)};
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> gru_cell_gradients(const Tensor& g,
                                                                      const Tensor& workspace,
                                                                      bool has_bias) {
  const Tensors saved = gates_of(workspace, {}, 5);
  const Tensor& reset = saved[0];
  const Tensor& keep = saved[1];
  const Tensor of_fresh = kTanhGradient(g * (Literal(1) - keep), saved[2]);
  const Tensor of_reset = kSigmoidGradient(of_fresh * saved[3], reset);
  const Tensor of_keep = kSigmoidGradient(g * (saved[4] - saved[2]), keep);
  const Tensor of_input = cat({of_reset, of_keep, of_fresh}, 1);
  const Tensor of_hidden = cat({of_reset, of_keep, of_fresh * reset}, 1);
  return {of_input, of_hidden, g * keep, has_bias ? of_input.sum(0) : Tensor(),
          has_bias ? of_hidden.sum(0) : Tensor()};
}

Lowerings recurrent_lowerings() {
  return {
      {"_thnn_fused_lstm_cell", lstm_cell},
      {"_thnn_fused_lstm_cell_backward_impl", lstm_cell_gradients},
      {"_thnn_fused_gru_cell", gru_cell},
      {"_thnn_fused_gru_cell_backward", gru_cell_gradients},
  };
}

}  // namespace tarry::python
