#include "tests/ops/table.h"

namespace tarry::test {
namespace {

Tensor positive(const Tensor& x) { return x.abs() + 0.25; }

Tensor nonzero(const Tensor& x) { return where(x == 0, x + 3, x); }
Tensor whole(const Tensor& x) { return x.dtype() == (x * 0.5).dtype() ? (x * 32).to(kInt64) : x; }
Tensor columns(const Tensor& x, const std::vector<int64_t>& picked) {
  return tensor(picked).expand({x.size(0), -1});
}
Tensor labels() { return tensor({0, 1, 2, 2, 0, 1, 1, 0, 2, 0}, {2, 5}); }

Tensor batch_statistics(const Tensors& x) {
  const Tensor mean = zeros({4}, x[0].dtype());
  const Tensor variance = ones({4}, x[0].dtype());
  batch_norm(x[0], mean, variance, {}, {}, /*training=*/true, /*momentum=*/0.25);
  return cat({mean, variance});
}

}  // namespace

#define OP(name, shapes, ...)                                   \
  OpCase {                                                      \
    #name, shapes, [](const Tensors& x) { return __VA_ARGS__; } \
  }

const std::vector<OpCase>& op_table() {
  using Shapes = std::vector<Dims>;
  const Shapes matrix = {Dims{3, 5}};
  const Shapes pair = {Dims{3, 5}, Dims{3, 5}};
  const Shapes box = {Dims{2, 3, 5}};
  const Shapes channels = {Dims{2, 4, 3}, Dims{4}, Dims{4}};
  const Dims image = {2, 4, 5, 6};
  static const std::vector<OpCase> table = {
      OP(square, matrix, x[0].square()),
      OP(reciprocal, matrix, positive(x[0]).reciprocal()),
      OP(rsqrt, matrix, positive(x[0]).rsqrt()),
      OP(log1p, matrix, positive(x[0]).log1p()),
      OP(log2, matrix, positive(x[0]).log2()),
      OP(log10, matrix, positive(x[0]).log10()),
      OP(expm1, matrix, x[0].expm1()),
      OP(tan, matrix, (x[0] / 2).tan()),
      OP(transcendentals, matrix, stack({x[0].exp(), x[0].tanh(), x[0].erf(), x[0].sin()})),
      OP(pow, matrix, positive(x[0]).pow(1.7)),
      OP(sign, matrix, x[0].sign()),
      OP(roundings, matrix, stack({x[0].floor(), x[0].ceil(), x[0].trunc(), x[0].round()})),
      OP(clamp, matrix, x[0].clamp(-0.5, 1)),
      OP(masked_fill, pair, x[0].masked_fill(x[1] > 0, 7)),
      OP(lerp, pair, lerp(x[0], x[1], 0.25)),
      OP(logic, pair,
         stack({logical_and(x[0] > 0, x[1] > 1), logical_or(x[0] > 0, x[1] > 1),
                logical_xor(x[0] > 0, x[1] > 1)})),
      OP(sigmoid, matrix, x[0].sigmoid()),
      OP(gelu, matrix, gelu(x[0])),
      OP(tanh_gelu, matrix, gelu(x[0], "tanh")),
      OP(silu, matrix, silu(x[0])),
      OP(leaky_relu, matrix, leaky_relu(x[0], 0.2)),
      OP(elu, matrix, elu(x[0], 1.5)),
      OP(softplus, matrix, softplus(x[0] * 16)),
      OP(log_sigmoid, matrix, log_sigmoid(x[0] * 16)),
      OP(softmax, box, softmax(x[0], 1)),
      OP(mean, box, x[0].mean({0, 2})),
      OP(var, box, x[0].var({0, 2})),
      OP(std, box, x[0].std(1, /*unbiased=*/false, /*keepdim=*/true)),
      OP(logsumexp, box, x[0].logsumexp({0, 2})),
      OP(any_and_all, box, stack({(x[0] > 1).any(1), (x[0] > -1).all(1)})),
      OP(max, box, std::get<0>(x[0].max(1))),
      OP(argmin, box, std::get<1>(x[0].min(2, /*keepdim=*/true))),
      OP(cumsum, (Shapes{Dims{2, 11, 3}}), x[0].cumsum(1)),
      OP(split, box, x[0].split(2, 2)[2] + x[0].split_with_sizes({1, 0, 4}, 2)[2]),
      OP(narrow, box, x[0].narrow(2, -3, 2)),
      OP(pad, box, pad(x[0], {2, -1, -1, 1}, 9)),
      OP(triangles, box, x[0].tril(1) + x[0].triu(-1) * 2),
      OP(matmul, (Shapes{Dims{2, 3, 5}, Dims{5, 4}}), x[0].matmul(x[1])),
      OP(layer_norm, (Shapes{Dims{3, 5}, Dims{5}, Dims{5}}), layer_norm(x[0], {5}, x[1], x[2])),
      OP(rms_norm, (Shapes{Dims{3, 5}, Dims{5}}), rms_norm(x[0], {5}, x[1], 1e-3)),
      OP(group_norm, channels, group_norm(x[0], 2, x[1], x[2])),
      OP(batch_norm, channels, batch_norm(x[0], {}, {}, x[1], x[2], /*training=*/true)),
      OP(batch_norm_in_evaluation, channels, batch_norm(x[0], x[1], positive(x[2]))),
      OP(batch_statistics, (Shapes{Dims{2, 4, 3}}), batch_statistics(x)),
      OP(cross_entropy, matrix, cross_entropy(x[0], tensor({4, 0, 2}))),
      OP(l1_loss, pair, l1_loss(x[0], x[1])),
      OP(huber_loss, pair, huber_loss(x[0], x[1] * x[1], 1.5)),
      OP(logistic_loss, pair, binary_cross_entropy_with_logits(x[0], x[1].abs() / 2)),
      OP(conv1d, (Shapes{Dims{2, 3, 9}, Dims{4, 3, 3}, Dims{4}}),
         conv(x[0], x[1], x[2], {.stride = 2, .padding = 2, .dilation = 2})),
      OP(conv2d, (Shapes{image, Dims{2, 2, 3, 2}}),
         conv(x[0], x[1], {}, {.stride = {2, 1}, .padding = {1, 0}, .groups = 2})),
      OP(conv3d, (Shapes{Dims{1, 2, 3, 4, 3}, Dims{2, 2, 2, 2, 2}}), conv(x[0], x[1])),
      OP(conv_transpose, (Shapes{Dims{1, 4, 2, 3}, Dims{4, 1, 3, 2}, Dims{2}}),
         conv_transpose(x[0], x[1], x[2],
                        {.stride = 2,
                         .padding = {1, 0},
                         .output_padding = {1, 0},
                         .dilation = {1, 2},
                         .groups = 2})),
      OP(max_pool, Shapes{image}, max_pool(x[0], 3, {.stride = 2, .padding = 1})),
      OP(avg_pool, Shapes{image}, avg_pool(x[0], {2, 3}, {.padding = 1})),
      OP(inverse_trig, matrix, stack({(x[0] / 4).asin(), (x[0] / 4).acos(), x[0].atan()})),
      OP(hyperbolic, matrix,
         stack({x[0].sinh(), x[0].cosh(), x[0].asinh(), (positive(x[0]) + 1).acosh(),
                (x[0] / 4).atanh()})),
      OP(exp2, matrix, x[0].exp2()),
      OP(erfc, matrix, x[0].erfc()),
      OP(atan2, pair, atan2(x[0], x[1])),
      OP(copysign, pair, copysign(x[0], x[1])),
      OP(tensor_pow, pair, positive(x[0]).pow(x[1] / 2)),
      OP(arithmetic, pair,
         stack({x[0] + x[1], x[0] * x[1], maximum(x[0], x[1]), minimum(x[0], x[1])})),
      OP(signed_arithmetic, pair, stack({x[0] - x[1], -x[0], x[0].abs(), x[0].relu()})),
      OP(division, pair, x[0] / positive(x[1])),
      OP(roots, matrix,
         stack(
             {positive(x[0]).sqrt(), positive(x[0]).log(), x[0].cos().to(positive(x[0]).dtype())})),
      OP(comparisons, pair, stack({x[0] == x[1], x[0] != x[1], x[0] < x[1], x[0] >= x[1]})),
      OP(where, pair, where(x[0] > 0, x[0], x[1])),
      OP(whole_division, pair,
         stack({floor_divide(x[0] * 4, nonzero(x[1])), x[0] * 4 % nonzero(x[1]),
                fmod(x[0] * 4, nonzero(x[1]))})),
      OP(bitwise, pair,
         stack({whole(x[0]) & whole(x[1]), whole(x[0]) | whole(x[1]), whole(x[0]) ^ whole(x[1]),
                ~whole(x[0])})),
      OP(shifts, pair,
         stack({bitwise_left_shift(whole(x[0]), whole(x[1])),
                bitwise_right_shift(whole(x[0]), whole(x[1]))})),
      OP(sum, box, x[0].sum({0, 2})),
      OP(prod, box, x[0].prod(1)),
      OP(amax, box, x[0].amax({1, 2})),
      OP(log_softmax, box, log_softmax(x[0], 2)),
      OP(cat_and_flip, pair, cat({x[0].flip({0, 1}), x[1]}, 1)),
      OP(sort, (Shapes{Dims{2, 13, 3}}), std::get<0>(x[0].sort(1))),
      OP(topk, (Shapes{Dims{3, 11}}), std::get<0>(x[0].topk(4))),
      OP(gather, matrix, x[0].gather(1, columns(x[0], {4, 0, 4}))),
      OP(scatter, pair, x[0].scatter(1, columns(x[0], {4, 0, 2}), x[1])),
      OP(scatter_add, pair, x[0].scatter_add(1, columns(x[0], {4, 0, 4}), x[1])),
      OP(embedding, matrix, embedding(x[0].t(), tensor({4, 0, 4, 1}, {2, 2}))),
      OP(index, Shapes{image}, x[0].index({{}, tensor({3, -1}, {2, 1}), tensor({0, 4, -2})})),
      OP(index_apart, Shapes{image}, x[0].index({{}, tensor({3, 1, 1}), {}, tensor({0, 5, 2})})),
      OP(index_by_mask, box, x[0].index({x[0].select(2, 0) > 0})),
      OP(index_put, (Shapes{image, Dims{5}}),
         x[0].clone().index_put_({{}, tensor({3, 1}), {}, tensor({0, -1})}, x[1])),
      OP(index_accumulate, (Shapes{Dims{3, 5}, Dims{3}}),
         x[0].t().clone().index_put_({tensor({1, 4, 1})}, x[1], /*accumulate=*/true)),
      OP(linear, (Shapes{Dims{2, 3, 5}, Dims{4, 5}, Dims{4}}), linear(x[0], x[1], x[2])),
      OP(batched_matmul, (Shapes{Dims{2, 1, 3, 5}, Dims{3, 5, 2}}), x[0].matmul(x[1])),
      OP(weighted_cross_entropy, box,
         cross_entropy(x[0], labels(),
                       {.weight = tensor(std::vector{0.5, 2.0, 1.0}, 3, x[0].dtype()),
                        .ignore_index = 1,
                        .label_smoothing = 0.25})),
      OP(nll_of_each, box,
         nll_loss(x[0], labels(), {.ignore_index = 2, .reduction = Reduction::None})),
      OP(mse_sum, pair, mse_loss(x[0], x[1], Reduction::Sum)),
      OP(binary_cross_entropy, pair, binary_cross_entropy(x[0].sigmoid(), x[1].sigmoid())),
      OP(kl_div, pair, kl_div(x[0], positive(x[1]), Reduction::None)),
      OP(depthwise_conv, (Shapes{image, Dims{4, 1, 3, 3}}),
         conv(x[0], x[1], {}, {.padding = 3, .groups = 4})),
      OP(dilated_conv_transpose, (Shapes{Dims{2, 2, 4}, Dims{2, 3, 2}}),
         conv_transpose(x[0], x[1], {}, {.output_padding = 2, .dilation = 3})),
      OP(wide_pools, Shapes{image},
         cat({max_pool(x[0], 7, {.stride = 1, .padding = 1}), avg_pool(x[0], 5, {.stride = 1})},
             1)),
      OP(attention, (Shapes{Dims{2, 3, 4}, Dims{2, 5, 4}, Dims{2, 5, 3}}),
         scaled_dot_product_attention(x[0], x[1], x[2])),
      OP(grouped_causal_attention, (Shapes{Dims{1, 4, 3, 2}, Dims{1, 2, 5, 2}, Dims{1, 2, 5, 3}}),
         scaled_dot_product_attention(x[0], x[1], x[2], {.is_causal = true, .scale = 0.5})),
      OP(biased_attention, (Shapes{Dims{2, 2, 3, 2}, Dims{2, 2, 4, 2}, Dims{2, 1, 4}}),
         scaled_dot_product_attention(x[0], x[1], x[1], {.mask = x[2]})),
      OP(masked_attention, (Shapes{Dims{2, 1, 2, 3, 2}}),
         scaled_dot_product_attention(x[0], x[0], x[0], {.mask = ones({3, 3}, kBool).tril(-1)})),
      {.name = "stable_argsort",
       .shapes = {{3, 13}},
       .function = [](const Tensors& x) { return x[0].argsort(1, /*descending=*/true); },
       .has_ties = true},
      {.name = "prod_with_zeros",
       .shapes = {{9, 4}},
       .function = [](const Tensors& x) { return x[0].prod(1); },
       .has_ties = true},
      {.name = "sort_with_ties",
       .shapes = {{3, 13}},
       .function = [](const Tensors& x) { return std::get<0>(x[0].sort()); },
       .has_ties = true,
       .invariant = [](const Tensor& sorted) { return sorted.sin().sum(1); }},
  };
  return table;
}

}  // namespace tarry::test
