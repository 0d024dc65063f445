#pragma once

#include <tuple>

#include "python/lowerings/lowering.h"

// The cells of nn.LSTM and nn.GRU, after their matmuls. A workspace is whatever backward needs.

namespace tarry::python {

/// The hidden state, the next cell, and the workspace. The biases may be undefined.
std::tuple<Tensor, Tensor, Tensor> lstm_cell(const Tensor& of_input, const Tensor& of_hidden,
                                             const Tensor& cell, const Tensor& input_bias,
                                             const Tensor& hidden_bias);
/// Those of the gates, of the cell and of a bias.
std::tuple<Tensor, Tensor, Tensor> lstm_cell_gradients(const Tensor& of_hidden,
                                                       const Tensor& of_next, const Tensor& cell,
                                                       const Tensor& next, const Tensor& workspace,
                                                       bool has_bias);

/// The hidden state, and a workspace that ends with the one before it.
std::tuple<Tensor, Tensor> gru_cell(const Tensor& of_input, const Tensor& of_hidden,
                                    const Tensor& hidden, const Tensor& input_bias,
                                    const Tensor& hidden_bias);
/// One for each of that function's arguments.
std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> gru_cell_gradients(const Tensor& g,
                                                                      const Tensor& workspace,
                                                                      bool has_bias);

}  // namespace tarry::python
