#include "tests/kernels/cases.h"

#include <limits>
#include <random>

#include <fmt/format.h>

#include "graph/layout.h"
#include "tarry/tarry.h"

namespace tarry::test {
namespace {

using Tensors = std::vector<Tensor>;

std::vector<int64_t> draw(const Dims& shape, int64_t low, int64_t high, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<int64_t> values(graph::numel(shape));
  for (int64_t& value : values) value = low + static_cast<int64_t>(random() % (high - low));
  return values;
}

Tensor integers(const Dims& shape, int64_t low, int64_t high, uint32_t seed = 0) {
  return tensor(draw(shape, low, high, seed), shape);
}

/// Sixteenths in [-2, 2). Their sums are exact in any order, so a lost element cannot hide.
Tensor reals(const Dims& shape, uint32_t seed = 0) {
  std::vector<float> values;
  for (const int64_t n : draw(shape, -32, 32, seed)) values.push_back(static_cast<float>(n) / 16);
  return tensor(values, shape);
}

Tensors gradients(const Tensor& y, const Tensors& leaves) {
  y.backward(reals(y.sizes(), 9));
  Tensors kept = {y.detach()};
  for (const Tensor& leaf : leaves) kept.push_back(leaf.grad());
  return kept;
}

Tensors floats_elementwise(const Dims& shape) {
  const Tensor a = reals(shape, 1);
  const Tensor b = reals(shape, 2);
  return {a.exp() * b.tanh() - a.erf(), a.abs().log() / b, a.sqrt() + b.sin() * a.cos(),
          a.abs().pow(1.7), where(a < b, maximum(a, -b), minimum(a, b))};
}

Tensors mixed_dtypes(const Dims& shape) {
  const Tensor n = integers(shape, -9, 9);
  const Tensor x = reals(shape, 3);
  return {n * n - n.abs(), (x * 3).to(kInt64), n <= x, (n != 0) * (x == 0), n / 4};
}

Tensors narrow_dtypes(const Dims& shape) {
  const Tensor n = integers(shape, -200, 200);
  const Tensor half = reals(shape, 3).to(kFloat16) * n.to(kBFloat16).to(kFloat16);
  return {half,
          half.amax(1),
          half.t().to(kBFloat16),
          n.to(kUInt8) * n.to(kInt8),
          n.to(kUInt8).amin(0),
          half.to(kFloat64).sum(0)};
}

Tensors random_numbers(const Dims& shape) { return {rand(shape), randint(-5, 1000, shape)}; }

Tensors broadcasts(const Dims& shape) {
  return {reals(shape, 1) * reals({shape[1]}, 2) + reals({shape[0], 1}, 3)};
}

Tensors transposes(const Dims& shape) {
  const Tensor x = reals(shape, 1);
  return {x.t().clone(), x + reals({shape[1], shape[0]}, 2).t(), x.flip({0, 1})};
}

Tensors row_reductions(const Dims& shape) {
  const Tensor x = reals(shape);
  return {x.sum(1), x.amax(1), x.argmax(1), integers(shape, -9, 9).amin(1)};
}

Tensors column_reductions(const Dims& shape) {
  const Tensor x = reals(shape);
  return {x.sum(0), x.amin(0), x * 2, (x > 1.8).amax(0)};
}

Tensors whole_reductions(const Dims& shape) {
  const Tensor x = reals(shape);
  return {x.sum(), x.t().amax(), x - x.amin(), integers(shape, -9, 9).sum()};
}

Tensors middle_reductions(const Dims& shape) {
  const Tensor x = reals({3, shape[0], shape[1]});
  return {x.sum(1), x.amax({0, 2}), x - x.amax(1, /*keepdim=*/true)};
}

Tensors softmaxes(const Dims& shape) {
  const Tensor x = reals(shape).requires_grad_();
  return gradients(softmax(x, 1) + softmax(x, 0), {x});
}

Tensors layer_norms(const Dims& shape) {
  const Tensor x = reals(shape, 1).requires_grad_();
  const Tensor weight = reals({shape[1]}, 2);
  const Tensor bias = reals({shape[1]}, 3).requires_grad_();
  return gradients(layer_norm(x, {shape[1]}, weight, bias, /*eps=*/0.5), {x, bias});
}

Tensors cross_entropies(const Dims& shape) {
  const Tensor x = reals(shape).requires_grad_();
  return gradients(cross_entropy(x, integers({shape[0]}, 0, shape[1])), {x});
}

Tensors lookups(const Dims& shape) {
  const Tensor table = reals(shape).requires_grad_();
  return gradients(embedding(table, integers({5, 9}, 0, shape[0])), {table});
}

Tensors scatters(const Dims& shape) {
  const Tensor index = integers({shape[0], 7}, 0, shape[1]);
  const Tensor x = reals(shape, 1);
  return {x.gather(1, index), x.scatter_add(1, index, reals(index.sizes(), 2)),
          x.scatter_add(1, index.slice(1, 0, 1), x.sum(1, /*keepdim=*/true)),
          x.scatter_add(1, index.slice(1, 0, 1).expand(shape), x.abs()),
          x.scatter(1, index.slice(1, 0, 1).expand(shape), -x)};
}

Tensors reductions_of_transposes(const Dims& shape) {
  const Tensor x = reals(shape, 1) + reals({shape[1], shape[0]}, 2).to(kBFloat16).t();
  const Tensor n = integers(shape, -9, 9) * integers({shape[1], shape[0]}, -9, 9).t();
  return {x - x.amax(1, /*keepdim=*/true), softmax(x, 1), n - n.sum(1, /*keepdim=*/true)};
}

/// One index stands for a whole run of elements that lie three apart.
Tensors strided_rows(const Dims& shape) {
  const Tensor index = integers({9}, 0, shape[0]);
  const Tensor pixels = reals({shape[0], shape[1], 3}, 1);
  return {pixels.select(2, 1).index_select(0, index) * 2};
}

Tensors full_index_scatters(const Dims& shape) {
  const Tensor x = reals({10, shape[1]}, 1).requires_grad_();
  return gradients(x.gather(0, integers(shape, 0, 10)), {x});
}

Tensors partial_writes(const Dims& shape) {
  const Tensor x = reals(shape, 1);
  x.slice(1, 0, shape[1], 2).mul_(3);
  x.select(0, shape[0] / 2).copy_(x.select(0, 0) + 1);
  return {x, cat({x, reals(shape, 2)}, 1)};
}

Tensors updates_in_place(const Dims& shape) {
  const Tensor x = reals(shape, 1);
  const Tensor y = reals(shape, 2);
  x.sub_(x.amax(1, /*keepdim=*/true));
  y.add_(y.flip({1})).sub_(y.amin(0));
  return {x, y};
}

Tensors matmuls(const Dims& shape) {
  const Tensor x = reals(shape, 1).requires_grad_();
  const Tensor weight = reals({9, shape[1]}, 2).requires_grad_();
  const Tensor bias = reals({9}, 3).requires_grad_();
  return gradients(linear(x, weight, bias), {x, weight, bias});
}

Tensors accumulated_matmuls(const Dims& shape) {
  const Tensor total = reals(shape, 1);
  const Tensor rows = reals({6, shape[0] + 1}, 2).slice(1, 1);
  return {total.add_(matmul(rows.t(), reals({6, shape[1]}, 3)))};
}

Tensors batched_matmuls(const Dims& shape) {
  const Tensor a = reals({2, 5, 3, shape[1]}, 1).transpose(1, 2);
  return {matmul(a, reals({3, 4, shape[1]}, 2).transpose(1, 2))};
}

/// No library multiplies integers.
Tensors generated_matmuls(int64_t depth) {
  const Tensor a = reals({2, 3, depth}, 1).to(kFloat64);
  const Tensor b = reals({2, 5, depth}, 2).to(kFloat64);
  return {matmul(a, b.transpose(1, 2)),
          matmul(integers({4, depth}, -9, 9, 3), integers({depth, 3}, -9, 9, 4))};
}

/// A CPU generates these too. Their long side is the rows, the depth and the batch.
Tensors thin_matmuls() {
  const Tensor points = reals({2, 8209, 3}, 1);
  const Tensor halves = integers({8209, 4}, -2, 3).to(kBFloat16);
  const Tensor sum = reals({2, 3, 3}, 2);
  sum.add_(matmul(points.transpose(1, 2), points));
  return {matmul(points, reals({3, 2}, 3)), sum, matmul(halves, halves.slice(0, 0, 4).t()),
          matmul(reals({2503, 3, 3}, 4), reals({2503, 3, 3}, 5))};
}

/// Most vectors have only numbers that an int32 holds.
Tensors floats_to_narrow_integers() {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::vector<double> values(200);
  for (size_t i = 0; i < values.size(); ++i) values[i] = (static_cast<double>(i) - 100) * 777.7;
  size_t place = 0;
  for (const double far : {0x1p31, -0x1p31, 0x1p31 + 256, -0x1p33 - 1024, 1e30, -kInfinity,
                           std::numeric_limits<double>::quiet_NaN()})
    values[place += 17] = far;
  Tensors results;
  for (const Dtype from : {kFloat32, kFloat64}) {
    for (const Dtype to : {kUInt8, kInt16, kInt32})
      results.push_back(tensor(values, {200}, from).to(to));
  }
  return results;
}

/// Many values go to each place, and the last must stay.
Tensors overwriting_scatters(const Dims& shape) {
  const Tensor base = reals(shape, 1);
  const Tensor values = reals(shape, 2);
  return {base.scatter(0, integers(shape, 0, shape[0]), values * 2),
          base.scatter(1, integers(shape, 0, 3), values)};
}

/// Each takes more than one launch on a GPU.
Tensors sorts_and_scans() {
  const Tensor x = reals({2, 8500}).requires_grad_();
  Tensors kept = gradients(std::get<0>(x.sort(1)).cumsum(1), {x});
  kept.push_back(std::get<1>(x.topk(5)));
  kept.push_back(integers({2100, 2}, -9, 9).argsort(0));
  return kept;
}

/// Long enough for several blocks on any target, and a part of one.
Tensors attention(int64_t queries, int64_t keys, AttentionOptions options, Dtype mask) {
  Tensors leaves = {reals({1, 2, queries, 3}, 1), reals({1, 1, keys, 3}, 2),
                    reals({1, 1, keys, 2}, 3)};
  if (mask == kBool) options.mask = integers({queries, keys}, 0, 3).to(kBool);
  if (mask == kFloat32) options.mask = leaves.emplace_back(reals({2, queries, keys}, 4));
  for (const Tensor& leaf : leaves) leaf.requires_grad_();
  return gradients(scaled_dot_product_attention(leaves[0], leaves[1], leaves[2], options), leaves);
}

Tensors convolution(const Dims& image, const Dims& weight, const ConvOptions& options) {
  const Tensors leaves = {reals(image, 1).requires_grad_(), reals(weight, 2).requires_grad_()};
  return gradients(conv(leaves[0], leaves[1], {}, options), leaves);
}

/// A GPU pads the rows of the logits, ends each in single elements, and keeps long ones on the
/// chip.
Tensors odd_vocabulary(int64_t rows, int64_t words) {
  const Tensor x = reals({rows, 64}, 1).to(kBFloat16);
  const Tensor table = (reals({words, 64}, 2) > 1.8).to(kBFloat16);
  const Tensor logits = matmul(x, table.t());
  const Tensor picked =
      log_softmax(logits.to(kFloat32), 1).gather(1, integers({rows, 1}, 0, words));
  const Tensor is_best = (logits == logits.amax(1, /*keepdim=*/true)).to(kBFloat16);
  return {picked, logits, matmul(is_best, table), matmul(is_best.t(), x)};
}

/// A GPU sums the columns in the kernel that reads the rows.
Tensors rows_and_columns() {
  const Tensor x = integers({4096, 192}, 0, 8, 1).to(kFloat32);
  const Tensor g = integers({4096, 192}, 0, 4, 2).to(kFloat32);
  return {g - (g * x).amax(1, /*keepdim=*/true), (g * x).sum(0), g.sum(0)};
}

/// No chunk divides these lengths, so the terms are computed in two parts.
Tensors sums_of_prime_length() {
  const Tensor x = integers({4099, 11}, 0, 8, 1).to(kFloat32);
  const Tensor kept = x + 1;
  const Tensor flat = integers({65539}, -9, 9);
  const auto square = [](const Tensor& each) { return each * each; };
  return {kept, square(kept - x[0]).sum(0), (x * (rand({4099, 11}) < 0.5)).sum(0),
          square((x * 2).view({1, 4099, 11}) - 3).amax(1), square(flat - arange(65539)).sum()};
}

/// The lanes past the end of a row divide zero by zero, which must not reach the sum.
Tensors sums_of_quotients() {
  Tensors sums;
  for (const int64_t width : {3, 5, 6, 7, 13}) {
    const Tensor divisors = tensor(draw({width}, 1, 3, 0), {width}, kFloat32);
    sums.push_back((reals({5, width}) / divisors).sum(1));
  }
  return sums;
}

/// A CPU fills its vectors with these, and so has more lanes than for floats.
Tensors narrow_integers() {
  Tensors results;
  for (const auto& [dtype, width] : {std::pair(kUInt8, 150), {kInt8, 33}, {kInt16, 81}}) {
    const Tensor a = tensor(draw({3, width}, 0, 128, 1), {3, width}, dtype);
    const Tensor b =
        tensor(draw({3, width + 1}, 0, 128, 2), {3, width + 1}, dtype).slice(1, 1, width + 1);
    results.push_back(where(a < b, a * b, a.flip({1}) - b[0]));
    results.push_back(a == b);
  }
  return results;
}

/// A CPU takes what whole vectors leave of each row in a narrower one, perhaps with no mask.
Tensors ragged_rows() {
  Tensors results;
  for (const int64_t width : {65, 66, 71, 96, 104}) {
    const Tensor x = tensor(draw({5, width}, 0, 8, 0), {5, width}, kBFloat16);
    const Tensor wider = tensor(draw({5, width + 3}, 1, 9, 1), {5, width + 3}, kBFloat16);
    wider.slice(1, 1, width + 1).copy_(x * x[0]);
    results.insert(results.end(), {wider, x.sum(0), x > x[1]});
  }
  return results;
}

/// A choice among bfloat16s need not be rounded again, but any other must be.
Tensors chosen_bfloat16s() {
  const Tensor x = reals({7, 67});
  const Tensor half = reals({7, 67}, 1).to(kBFloat16).to(kFloat32);
  const Tensor rounded = (x * 3).to(kBFloat16).to(kFloat32);
  Tensors results;
  for (const Tensor& other : {rounded, x, zeros({}), full({}, 0.1), x[0][0]}) {
    for (const Tensor& chosen : {maximum(half, other), minimum(-other, half).abs(),
                                 where(x > 0, half, other), where(x > 0, other, half)}) {
      const Tensor result = chosen.to(kBFloat16);
      results.insert(results.end(), {result, result.to(kFloat32) > chosen});
    }
  }
  return results;
}

/// A GPU takes these in one pass. The rows rise, fall, and have every mix of infinities.
Tensors long_softmaxes() {
  constexpr int64_t kLength = 17003;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Tensor x = reals({128, kLength}) * 20;
  x[0].copy_(arange(kLength) * 0.01);
  x[1].copy_(arange(kLength) * -0.01 - 500);
  x[2].fill_(-kInfinity);
  x[3].slice(0, 0, kLength - 1).fill_(-kInfinity);
  x[4][kLength / 2].fill_(kInfinity);
  x[5][7].fill_(std::numeric_limits<double>::quiet_NaN());
  mark_step();
  return {softmax(x, 1), x.logsumexp(1)};
}

/// A CPU runs its lanes along another axis than the last, and reaches short strides by shuffles.
Tensors short_axes() {
  const Tensor x = reals({5, 331, 3});
  const Tensor halves = x.to(kBFloat16);
  return {x.sum(2),
          x.sum({0, 1}),
          x.permute({2, 0, 1}).clone(),
          x * reals({3}, 1),
          halves.flip({1, 2}),
          stack({x, -x}, 3),
          halves.transpose(0, 1).flatten(1).t().clone(),
          x.flatten().slice(0, 1, -1, 4).exp()};
}

/// A CPU joins the stores of a stack along the last axis, unless they leave gaps.
Tensors interleaved_stores() {
  const Tensor x = reals({5, 67});
  const Tensor y = reals({5, 67}, 1);
  const Tensor halves = x.to(kBFloat16);
  const Tensor with_gaps = reals({5, 67, 3}, 2);
  with_gaps.select(2, 0).copy_(x * 2);
  with_gaps.select(2, 2).copy_(x * 3);
  const Tensor twice = reals({5, 67, 2}, 3);
  twice.select(2, 1).copy_(x + 1);
  twice.select(2, 0).copy_(x + 2);
  twice.select(2, 1).mul_(y);
  return {stack({x * y, x - y}, 2),
          stack({halves, (x * y).to(kBFloat16), -halves}, 2),
          stack({x < y, x > 0, y > 1, x == y}, 2),
          stack({x.sum(0), y.sum(0)}, 1),
          stack({x - x.amax(1, /*keepdim=*/true), x.sum(1, /*keepdim=*/true).expand({5, 67})}, 2),
          with_gaps,
          twice};
}

/// Backward needs each step of the formula, and a GPU computes them again.
Tensors saved_intermediates() {
  const Tensor x = reals({24, 40}, 1).requires_grad_();
  const Tensor weight = reals({40, 40}, 2).requires_grad_();
  const Tensor hidden = matmul(x, weight);
  return gradients(matmul(hidden * (hidden * hidden).clamp(0, 1).floor(), weight), {x, weight});
}

/// A GPU runs `between` with its channels last. All values are whole, so every sum is exact.
Tensors between_convolutions(Tensor (*between)(const Tensor&)) {
  const auto leaf = [](const Dims& shape, uint32_t seed) {
    return integers(shape, -1, 2, seed).to(kBFloat16).requires_grad_();
  };
  Tensors leaves = {leaf({2, 3, 7, 6}, 1), leaf({8, 3, 3, 3}, 2), leaf({8}, 3)};
  const Tensor hidden = between(conv(leaves[0], leaves[1], leaves[2], {.padding = 1}));
  leaves.push_back(leaf({4, hidden.size(1), 2, 2}, 4));
  const Tensor y = conv(hidden, leaves.back(), {});
  y.backward(integers(y.sizes(), -1, 2, 5).to(kBFloat16));
  Tensors kept = {y.detach()};
  for (const Tensor& each : leaves) kept.push_back(each.grad());
  return kept;
}

Tensors of_channels_last(Tensor (*op)(const Tensor&)) {
  const Dims stored = {2, 7, 6, 8};
  const Tensor x = tensor(draw(stored, -2, 3, 1), stored, kBFloat16).requires_grad_();
  const Tensor y = op(x.permute({0, 3, 1, 2}));
  y.backward(integers(y.sizes(), -1, 2, 5).to(kBFloat16));
  return {y.detach(), x.grad()};
}

std::vector<KernelCase> layout_cases() {
  const std::vector<std::pair<std::string, Tensor (*)(const Tensor&)>> kinds = {
      {"residual", [](const Tensor& x) { return x.relu() + x * (rand(x.sizes()) < 0.5); }},
      {"channel_sums", [](const Tensor& x) { return x - x.sum({0, 2, 3}, /*keepdim=*/true); }},
      {"pixel_sums", [](const Tensor& x) { return x + x.sum(1, /*keepdim=*/true); }},
      {"group_sums",
       [](const Tensor& x) {
         const Tensor groups = x.reshape({2, 2, -1});
         return (groups - groups.sum(2, /*keepdim=*/true)).view(x.sizes());
       }},
      {"odd_rows",
       [](const Tensor& x) { return (x.reshape({32, 21}) * arange(21)).view(x.sizes()); }},
      {"pooling", [](const Tensor& x) { return max_pool(x, 3, {.stride = 2, .padding = 1}); }},
      {"cat",
       [](const Tensor& x) {
         return cat({x.relu(), x.slice(1, 1, 4), ones(x.sizes(), x.dtype())}, 1);
       }},
      {"padding", [](const Tensor& x) { return pad(x.flip({3}), {1, 2, -1, 1}, 3); }},
      {"upsampling", [](const Tensor& x) { return x.index_select(2, integers({40}, 0, 7)); }},
      {"repeats",
       [](const Tensor& x) {
         return x.view({2, 8, 7, 1, 6, 1}).expand({2, 8, 7, 2, 6, 3}).reshape({2, 8, 14, 18});
       }},
      {"pixel_shuffle",
       [](const Tensor& x) {
         return x.view({2, 2, 2, 2, 7, 6}).permute({0, 1, 4, 2, 5, 3}).reshape({2, 2, 14, 12});
       }},
      {"flat_storage",
       [](const Tensor& x) {
         const Tensor all = zeros(2 * 9 * 9 * 6, x.dtype()).view({2, 9, 9, 6});
         all.narrow(1, 1, 8).narrow(2, 1, 7).copy_(x);
         all.select(2, 0).narrow(1, 0, 8).add_(x.select(2, 3));
         return all;
       }},
      {"transposes", [](const Tensor& x) { return x.transpose(2, 3).relu().clone(); }},
      {"matmul",
       [](const Tensor& x) {
         const Tensor weight = integers({8, 8}, -1, 2).to(kBFloat16);
         return matmul(x.permute({0, 2, 3, 1}), weight).permute({0, 3, 1, 2}) + x;
       }},
  };
  std::vector<KernelCase> cases;
  for (const auto& [name, op] : kinds) {
    cases.push_back({.name = name + "_between_convolutions",
                     .record = std::bind_front(between_convolutions, op)});
    cases.push_back(
        {.name = name + "_of_channels_last", .record = std::bind_front(of_channels_last, op)});
  }
  return cases;
}

Tensors convolutions_of_two_halves() {
  const Tensors halves = reals({2, 8, 6, 5}, 1).to(kBFloat16).chunk(2, 1);
  const Tensor weight = integers({3, 4, 1, 2}, -1, 2, 2).to(kBFloat16);
  return {conv(halves[0], weight, {}), conv(halves[1], weight, {})};
}

/// The second write covers all but one element of the first.
Tensors overlapping_writes() {
  constexpr int64_t kLength = 200;
  const Tensor values = reals(kLength, 1);
  const Tensor line = reals(kLength + 1, 2);
  line.slice(0, 0, kLength).copy_(values * 2);
  line.slice(0, 1, kLength + 1).copy_(values + 9);
  return {line};
}

std::vector<KernelCase> layer_cases() {
  constexpr Dtype kNoMask = kInt64;
  return {
      {"matmul_with_one_term_over", [] { return generated_matmuls(1025); }},
      {"matmul_of_prime_depth", [] { return generated_matmuls(4111); }},
      {"odd_vocabulary", [] { return odd_vocabulary(300, 1001); }},
      {"long_odd_vocabulary", [] { return odd_vocabulary(16, 17003); }},
      {"rows_and_columns", rows_and_columns},
      {"thin_matmuls", thin_matmuls},
      {"floats_to_narrow_integers", floats_to_narrow_integers},
      {"sums_of_prime_length", sums_of_prime_length},
      {"interleaved_stores", interleaved_stores},
      {"sums_of_quotients", sums_of_quotients},
      {"narrow_integers", narrow_integers},
      {"ragged_rows", ragged_rows},
      {"long_softmaxes", long_softmaxes},
      {"saved_intermediates", saved_intermediates},
      {"causal_attention", [] { return attention(530, 530, {.is_causal = true}, kNoMask); }},
      {"causal_attention_with_few_keys",
       [] { return attention(300, 131, {.is_causal = true}, kBool); }},
      {"biased_attention_with_dropout",
       [] { return attention(259, 70, {.dropout_p = 0.25, .is_causal = true}, kFloat32); }},
      {"causal_attention_with_more_keys",
       [] { return attention(50, 131, {.is_causal = true}, kNoMask); }},
      {"short_axes", short_axes},
      {"attention_of_one_query", [] { return attention(1, 77, {}, kBool); }},
      {"attention_to_one_key", [] { return attention(5, 1, {}, kNoMask); }},
      {"overlapping_writes", overlapping_writes},
      {"convolutions_of_two_halves", convolutions_of_two_halves},
      {"conv_of_three_channels",
       [] { return convolution({2, 3, 11, 9}, {16, 3, 3, 3}, {.padding = 1}); }},
      {"conv_of_whole_vectors",
       [] { return convolution({2, 16, 8, 8}, {32, 16, 3, 3}, {.stride = 2, .padding = 1}); }},
      {"conv_of_odd_channels",
       [] {
         return convolution({3, 19, 7, 5}, {21, 19, 2, 3}, {.stride = {3, 1}, .dilation = {2, 1}});
       }},
      {"pointwise_conv", [] { return convolution({2, 17, 6, 6}, {9, 17, 1, 1}, {.stride = 2}); }},
      {"depthwise_conv",
       [] { return convolution({2, 18, 9, 9}, {18, 1, 5, 5}, {.padding = 2, .groups = 18}); }},
      {"narrow_conv",
       [] {
         return convolution({2, 3, 7, 71}, {6, 1, 3, 4}, {.stride = 2, .padding = 2, .groups = 3});
       }},
      {"grouped_conv1d",
       [] { return convolution({2, 6, 31}, {9, 2, 4}, {.stride = 3, .padding = 3, .groups = 3}); }},
      {"conv3d",
       [] {
         return convolution({1, 4, 5, 4, 6}, {6, 2, 3, 2, 3},
                            {.stride = {1, 2, 2}, .padding = 1, .groups = 2});
       }},
  };
}

/// Their last vector holds one element, and the elements after it must stay as they are.
Tensors writes_that_end_in_one_lane() {
  Tensors written;
  for (const Dtype dtype : {kBool, kUInt8, kInt8, kInt16, kInt32, kFloat16, kBFloat16}) {
    const Tensor x = tensor(draw({2, 3, 24}, 1, 9, 0), {2, 3, 24}, dtype);
    const Tensor window = x[0].slice(1, 0, 17);
    window.add_(window);
    x[1].slice(1, 0, 9).copy_(integers({3, 9}, 0, 3));
    written.push_back(x);
  }
  return written;
}

}  // namespace

std::vector<KernelCase> kernel_cases() {
  const std::vector<std::pair<std::string, Tensors (*)(const Dims&)>> kinds = {
      {"floats", floats_elementwise},
      {"mixed_dtypes", mixed_dtypes},
      {"narrow_dtypes", narrow_dtypes},
      {"random", random_numbers},
      {"broadcasts", broadcasts},
      {"transposes", transposes},
      {"rows", row_reductions},
      {"columns", column_reductions},
      {"whole", whole_reductions},
      {"middle", middle_reductions},
      {"softmax", softmaxes},
      {"layer_norm", layer_norms},
      {"cross_entropy", cross_entropies},
      {"lookups", lookups},
      {"scatters", scatters},
      {"transposed_rows", reductions_of_transposes},
      {"strided_rows", strided_rows},
      {"full_index", full_index_scatters},
      {"overwriting", overwriting_scatters},
      {"partial_writes", partial_writes},
      {"in_place", updates_in_place},
      {"matmuls", matmuls},
      {"accumulated", accumulated_matmuls},
      {"batched", batched_matmuls},
  };
  std::vector<KernelCase> cases = layer_cases();
  std::ranges::move(layout_cases(), std::back_inserter(cases));
  for (const auto& [name, record] : kinds) {
    for (const Dims& shape :
         {Dims{1, 3}, Dims{67, 33}, Dims{64, 128}, Dims{3, 4099}, Dims{2051, 20}, Dims{5, 17000}}) {
      cases.push_back({.name = fmt::format("{}_{}", name, fmt::join(shape, "x")),
                       .record = std::bind_front(record, shape)});
    }
  }
  cases.push_back({.name = "sorts_and_scans", .record = sorts_and_scans});
  cases.push_back({.name = "chosen_bfloat16s", .record = chosen_bfloat16s});
  cases.push_back({.name = "lone_lanes", .record = writes_that_end_in_one_lane});
  return cases;
}

}  // namespace tarry::test
