#include <limits>

#include "lazy/ops/dropout.h"
#include "lazy/ops/fitting.h"
#include "lazy/ops/losses.h"
#include "lazy/ops/random.h"
#include "python/lowerings/lowering.h"

namespace tarry::python {
namespace {

Tensor exponential_like(const Tensor& x) {
  require(graph::is_float(x.dtype()));
  return lazy::exponential(x.sizes(), x.dtype());
}

Tensor uniform(const Tensor& x, double from, double to) {
  require(from <= to && std::isfinite(to - from) && graph::is_float(x.dtype()));
  for (const double each : {from, to, to - from}) require(lazy::fits(each, x.dtype()));
  const Tensor drawn = (lazy::uniform(x.sizes(), x.dtype()) * (to - from) + from).to(x.dtype());
  // The range leaves out `to`, but rounding may reach it.
  return where(drawn == full({}, to, x.dtype()), full({}, from, x.dtype()), drawn);
}

/// The most bits that an integer can have if `dtype` is to hold every such integer exactly.
int exact_bits(Dtype dtype) {
  switch (dtype) {
    case kBool:
      return 1;
    case kUInt8:
    case kBFloat16:
      return 8;
    case kFloat16:
      return 11;
    case kFloat32:
      return 24;
    case kFloat64:
      return 53;
    default:
      return 8 * graph::info(dtype).bytes - 1;
  }
}

Tensor whole_numbers(const Tensor& x, int64_t from, std::optional<int64_t> to) {
  const int bits = exact_bits(x.dtype());
  const int64_t end = bits == 63 ? INT64_MAX : int64_t{1} << bits;
  require(graph::is_float(x.dtype()) ||
          (to.value_or(end) <= end &&
           from >= (x.dtype() == kUInt8 || x.dtype() == kBool ? 0 : -end - (bits == 63 ? 1 : 0))));
  require(lazy::fits(from, x.dtype()) && (!to || *to <= from || lazy::fits(*to - 1, x.dtype())));
  return randint(from, to.value_or(end), x.sizes()).to(x.dtype());
}

Tensor coin_flips(const Tensor& x, const Value& p) {
  require(p.tensor.defined() ? graph::is_float(p.tensor.dtype())
                             : p.number.to<double>() >= 0 && p.number.to<double>() <= 1);
  const Tensor draws = lazy::uniform(x.sizes(), (p.tensor.defined() ? p.tensor : x).dtype());
  const Value chance = p.tensor.defined() && x.numel() > 0
                           ? Value{lazy::checked_probabilities({"bernoulli"}, p.tensor)}
                           : p;
  return lazy::compare("bernoulli", graph::Op::Lt, draws, chance).to(x.dtype());
}

/// Each class waits for an exponential time at its own rate, and the first to end is drawn.
/// Several draws with replacement would each need such a race, so they are decomposed.
Tensor multinomial(const Tensor& weights, int64_t count, bool replacement) {
  require(count == 1 || !replacement);
  require((weights.dim() == 1 || weights.dim() == 2) && count > 0 && weights.size(-1) > 0 &&
          graph::is_float(weights.dtype()));
  Tensor rates = lazy::widened(weights);
  rates = lazy::checked({"multinomial"}, rates,
                        (rates >= 0) & (rates < std::numeric_limits<double>::infinity()),
                        "a weight is negative, infinite or NaN");
  rates = lazy::checked({"multinomial"}, rates, rates.amax(-1) > 0, "the weights are all zero");
  const Tensor speeds = rates / exponential_like(rates);
  return count == 1 ? speeds.argmax(-1, /*keepdim=*/true) : std::get<1>(speeds.topk(count));
}

std::tuple<Tensor, Tensor> drop(const Tensor& x, double p, std::optional<bool> training) {
  require(p >= 0 && p <= 1 && graph::is_float(x.dtype()));
  if (training == false) return {x, ones(x.sizes(), kBool)};
  const auto [output, kept] = lazy::drop_out(x, p);
  return {output, kept};
}

}  // namespace

Lowerings sampling_lowerings() {
  return {
      {"uniform_", uniform},
      {"normal_",
       [](const Tensor& x, double mean, double deviation) {
         require(deviation >= 0 && graph::is_float(x.dtype()));
         return (lazy::normal(x.sizes(), x.dtype()) * deviation + mean).to(x.dtype());
       }},
      {"exponential_",
       [](const Tensor& x, double rate) {
         require(rate > 0);
         return exponential_like(x) / rate;
       }},
      {"random_", [](const Tensor& x) { return whole_numbers(x, 0, {}); }},
      {"random_.to", [](const Tensor& x, int64_t to) { return whole_numbers(x, 0, to); }},
      {"random_.from", whole_numbers},
      {"bernoulli_.float bernoulli_.Tensor", coin_flips},
      {"bernoulli", [](const Tensor& p) { return coin_flips(p, {p}); }},
      {"randperm.generator_out",
       [](int64_t count, Unused, const Tensor& out) {
         const int bits = exact_bits(out.dtype());
         require(out.dtype() != kBool && (count - 1) >> bits <= 0);
         return randint(INT64_MAX, count).argsort().to(out.dtype());
       }},
      {"multinomial", multinomial},
      {"native_dropout", drop},
      {"native_dropout_backward", lazy::masked_and_scaled},
  };
}

}  // namespace tarry::python
