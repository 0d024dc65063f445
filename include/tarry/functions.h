#pragma once

#include <cstdint>
#include <optional>
#include <source_location>
#include <string_view>
#include <vector>

#include "tarry/tensor.h"

namespace tarry {

inline Tensor matmul(const Tensor& a, const Tensor& b) { return a.matmul(b); }
inline Tensor sum(const Tensor& x, const Dims& dims = {}, bool keepdim = false) {
  return x.sum(dims, keepdim);
}
inline Tensor mean(const Tensor& x, const Dims& dims = {}, bool keepdim = false) {
  return x.mean(dims, keepdim);
}
inline Tensor exp(const Tensor& x) { return x.exp(); }
inline Tensor log(const Tensor& x) { return x.log(); }
inline Tensor sqrt(const Tensor& x) { return x.sqrt(); }
inline Tensor tanh(const Tensor& x) { return x.tanh(); }
inline Tensor sigmoid(const Tensor& x) { return x.sigmoid(); }
inline Tensor relu(const Tensor& x) { return x.relu(); }

TARRY_API Tensor maximum(const Tensor& a, const Tensor& b);
TARRY_API Tensor minimum(const Tensor& a, const Tensor& b);
TARRY_API Tensor atan2(const Tensor& y, const Tensor& x);
/// The magnitude of `x` with the sign of `y`, even where that is a zero or a NaN.
TARRY_API Tensor copysign(const Tensor& x, const Tensor& y);
// An integer divided by zero throws, as an index out of range does.
TARRY_API Tensor floor_divide(const Tensor& a, const Tensor& b,
                              std::source_location where = std::source_location::current());
TARRY_API Tensor floor_divide(const Tensor& a, Scalar b);
/// The remainder with the sign of `a`.
TARRY_API Tensor fmod(const Tensor& a, const Tensor& b,
                      std::source_location where = std::source_location::current());
TARRY_API Tensor bitwise_left_shift(const Tensor& x, const Tensor& count);
TARRY_API Tensor bitwise_right_shift(const Tensor& x, const Tensor& count);
TARRY_API Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);
TARRY_API Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);
TARRY_API Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);
/// `amounts` are before and after, for the last axis first. A negative one cuts.
TARRY_API Tensor pad(const Tensor& x, const std::vector<int64_t>& amounts, Scalar value = 0);
TARRY_API Tensor lerp(const Tensor& start, const Tensor& end, Scalar weight);
TARRY_API Tensor logical_and(const Tensor& a, const Tensor& b);
TARRY_API Tensor logical_or(const Tensor& a, const Tensor& b);
TARRY_API Tensor logical_xor(const Tensor& a, const Tensor& b);

/// The exact form, with erf, unless `approximate` is "tanh" and not "none".
TARRY_API Tensor gelu(const Tensor& x);
TARRY_API Tensor gelu(const Tensor& x, std::string_view approximate);
TARRY_API Tensor silu(const Tensor& x);
TARRY_API Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
TARRY_API Tensor elu(const Tensor& x, double alpha = 1);
TARRY_API Tensor softplus(const Tensor& x);
TARRY_API Tensor log_sigmoid(const Tensor& x);
TARRY_API Tensor dropout(const Tensor& x, double p = 0.5, bool training = true);
TARRY_API Tensor softmax(const Tensor& x, int64_t dim);
TARRY_API Tensor log_softmax(const Tensor& x, int64_t dim);

/// `x weight^T + bias`
TARRY_API Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});
TARRY_API Tensor embedding(const Tensor& weight, const Tensor& indices,
                           std::source_location where = std::source_location::current());
TARRY_API Tensor layer_norm(const Tensor& x, const Dims& normalized_shape,
                            const Tensor& weight = {}, const Tensor& bias = {}, double eps = 1e-5);
/// Without `eps`, it is that of the dtype that it computes in.
TARRY_API Tensor rms_norm(const Tensor& x, const Dims& normalized_shape, const Tensor& weight = {},
                          std::optional<double> eps = {});
TARRY_API Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight = {},
                            const Tensor& bias = {}, double eps = 1e-5);
/// In training it moves the running statistics, in place, unless they are undefined.
TARRY_API Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                            const Tensor& weight = {}, const Tensor& bias = {},
                            bool training = false, double momentum = 0.1, double eps = 1e-5);

struct AttentionOptions {
  /// It broadcasts to [..., heads, queries, keys]. A float is added, and a bool hides where false.
  Tensor mask;
  double dropout_p = 0;
  /// Query i sees only the keys up to i, with a mask or without.
  bool is_causal = false;
  /// Without one, 1 / sqrt(depth).
  std::optional<double> scale;
};

/// Each operand is [..., heads, length, depth]. The key and the value may have fewer heads, each of
/// which serves a run of the query's. Memory is linear in the lengths, backward too.
TARRY_API Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key,
                                              const Tensor& value,
                                              const AttentionOptions& options = {});

enum class Reduction : uint8_t { None, Mean, Sum };

struct ClassLossOptions {
  /// One for each class.
  Tensor weight;
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::Mean;
  double label_smoothing = 0;
};

// Scores are [samples, classes, ...], and a target is [samples, ...] of int64.
TARRY_API Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                               const ClassLossOptions& options = {},
                               std::source_location where = std::source_location::current());
TARRY_API Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target,
                          const ClassLossOptions& options = {},
                          std::source_location where = std::source_location::current());

// Each compares the elements of two tensors of one shape.
TARRY_API Tensor mse_loss(const Tensor& x, const Tensor& target,
                          Reduction reduction = Reduction::Mean);
TARRY_API Tensor l1_loss(const Tensor& x, const Tensor& target,
                         Reduction reduction = Reduction::Mean);
TARRY_API Tensor huber_loss(const Tensor& x, const Tensor& target, double delta = 1,
                            Reduction reduction = Reduction::Mean);
TARRY_API Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target,
                                      Reduction reduction = Reduction::Mean,
                                      std::source_location where = std::source_location::current());
TARRY_API Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                                  Reduction reduction = Reduction::Mean);
TARRY_API Tensor kl_div(const Tensor& log_probabilities, const Tensor& target,
                        Reduction reduction = Reduction::Mean);

}  // namespace tarry
