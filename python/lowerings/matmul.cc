#include "lazy/ops/matmul.h"

#include "lazy/ops/attention.h"
#include "lazy/ops/fitting.h"
#include "lazy/recording/generator.h"
#include "python/lowerings/lowering.h"

namespace tarry::python {
namespace {

template <int64_t a_rank, int64_t b_rank>
void require_matrices(const Tensor& a, const Tensor& b) {
  require(a.dim() == a_rank && b.dim() == b_rank && (a_rank < 3 || a.size(0) == b.size(0)));
  require(a.dtype() == b.dtype() && a.dtype() != kBool);
}

template <int64_t a_rank, int64_t b_rank>
Tensor multiply(const Tensor& a, const Tensor& b) {
  require_matrices<a_rank, b_rank>(a, b);
  return a.matmul(b);
}

/// A term whose coefficient is zero is left out, so not even a NaN of it comes through.
template <int64_t a_rank, int64_t b_rank>
Tensor multiply_and_add(const Tensor& x, const Tensor& a, const Tensor& b, Scalar beta,
                        Scalar alpha) {
  require(x.dtype() == a.dtype());
  require_matrices<a_rank, b_rank>(a, b);
  const Dtype held = b_rank == 1 ? x.dtype() : graph::widened(x.dtype());
  require(lazy::fits(beta, held) && lazy::fits(alpha, held));
  const auto coefficient = [&](Scalar given) {
    return graph::is_float(x.dtype()) && given.to<double>() != 1 ? given
                                                                 : Scalar(given.to<int64_t>());
  };
  const Tensor product = lazy::unrounded_matmul("addmm", a, b);
  const Tensor y =
      alpha.to<double>() == 0 ? zeros_like(product) : scaled({product}, coefficient(alpha)).tensor;
  require(graph::broadcast_sizes("addmm", y.sizes(), x.sizes()) == y.sizes());
  return (beta.to<double>() == 0 ? y : y + scaled({x}, coefficient(beta)).tensor).to(x.dtype());
}

auto attend(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& bias,
            double rate, bool causal, Unused, std::optional<double> scale) {
  const lazy::RandomState random = rate > 0 ? lazy::take_random_states() : lazy::RandomState();
  const Tensor seed = full({}, random.seed);
  const Tensor counter = full({}, random.counter);
  const lazy::AttentionCall call{.causal = causal, .scale = scale, .dropout_rate = rate};
  // The second result is the log-sum-exp. It is empty, because backward computes the softmax again.
  return std::tuple(call.forward({query, key, value, bias}, {seed, counter}), zeros(0), Tensor(),
                    Tensor(), query.size(2), key.size(2), seed, counter, Tensor());
}

auto attention_gradients(const Tensor& g, const Tensor& query, const Tensor& key,
                         const Tensor& value, const Tensor& bias, const Dims& wanted, Unused,
                         Unused, Unused, Unused, Unused, Unused, double rate, bool causal,
                         const Tensor& seed, const Tensor& counter, std::optional<double> scale) {
  const lazy::AttentionCall call{.causal = causal, .scale = scale, .dropout_rate = rate};
  const Tensors all = call.backward({query, key, value, bias}, {seed, counter}, g);
  const auto each = [&](size_t i) {
    return wanted[i] != 0 && all[i].defined() ? all[i].to(query.dtype()) : Tensor();
  };
  return std::tuple(each(0), each(1), each(2), each(3));
}

}  // namespace

Lowerings matmul_lowerings() {
  return {
      {"dot vdot", multiply<1, 1>},
      {"mv", multiply<2, 1>},
      {"mm", multiply<2, 2>},
      {"bmm", multiply<3, 3>},
      {"addmv", multiply_and_add<2, 1>},
      {"addmm", multiply_and_add<2, 2>},
      {"baddbmm", multiply_and_add<3, 3>},
      {"_scaled_dot_product_fused_attention_overrideable", attend},
      {"_scaled_dot_product_fused_attention_overrideable_backward", attention_gradients},
  };
}

}  // namespace tarry::python
