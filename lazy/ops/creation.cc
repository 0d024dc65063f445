#include "tarry/creation.h"

#include <numbers>

#include "lazy/ops/arithmetic.h"
#include "lazy/recording/generator.h"
#include "lazy/recording/observing.h"
#include "lazy/recording/sessions.h"
#include "tarry/devices.h"

namespace tarry {
namespace {

using graph::Op;
using lazy::Literal;
namespace record = lazy::record;

constexpr int64_t kRandomStateVersion = 1;

/// A float32 holds this many random bits exactly.
constexpr int kFloatBits = 24;
constexpr double kFloatStep = 1.0 / (1 << kFloatBits);

lazy::Session& here() { return lazy::session_of(current_device()); }

Tensor random_bits(std::string_view caller, const Dims& shape) {
  graph::check_sizes(caller, shape);
  const auto [seed, counter] = lazy::next_random_state();
  return record::map(caller, Op::Philox, kInt64,
                     {record::iota(here(), shape), Scalar(seed), Scalar(counter)});
}

Tensor high_bits(const Tensor& bits) {
  return record::map("rand", Op::ShiftRight, kInt64, {bits, Literal(64 - kFloatBits)});
}

}  // namespace

Tensor zeros(const Dims& shape, Dtype dtype) {
  return lazy::observed("zeros", {}, [&] {
    return record::fill("zeros", here(), Literal(0), {.dtype = dtype, .sizes = shape});
  });
}

Tensor ones(const Dims& shape, Dtype dtype) {
  return lazy::observed("ones", {}, [&] {
    return record::fill("ones", here(), Literal(1), {.dtype = dtype, .sizes = shape});
  });
}

Tensor full(const Dims& shape, Scalar value, Dtype dtype) {
  return lazy::observed("full", {}, [&] {
    return record::fill("full", here(), value, {.dtype = dtype, .sizes = shape});
  });
}

Tensor zeros_like(const Tensor& x) {
  return lazy::observed("zeros_like", {x}, [&] {
    const lazy::TensorImpl& like = lazy::impl(x, "zeros_like");
    return record::fill("zeros_like", like.session(), Literal(0), like.type());
  });
}

Tensor arange(int64_t end) {
  return lazy::observed("arange", {}, [&] {
    graph::check_sizes("arange", end);
    return record::iota(here(), end);
  });
}

void manual_seed(uint64_t seed) { lazy::set_random_state({.seed = seed}); }

Tensor get_rng_state() {
  const auto [seed, counter] = lazy::random_state();
  return tensor({kRandomStateVersion, static_cast<int64_t>(seed), static_cast<int64_t>(counter)});
}

void set_rng_state(const Tensor& state) {
  const graph::Type type = lazy::impl(state, "set_rng_state").type();
  if (type != graph::Type{.dtype = kInt64, .sizes = 3})
    fail("set_rng_state: expected int64[3], got {}{}", type.dtype, type.sizes);
  const std::vector<uint64_t> words = state.to_vector<uint64_t>();
  if (words[0] != kRandomStateVersion)
    fail("set_rng_state: the state has format version {}, and this build reads {}", words[0],
         kRandomStateVersion);
  lazy::set_random_state({.seed = words[1], .counter = words[2]});
}

Tensor rand(const Dims& shape) {
  return lazy::observed(
      "rand", {}, [&] { return high_bits(random_bits("rand", shape)) * Literal(kFloatStep); });
}

// Box and Muller's transform, on two separate parts of one draw.
Tensor randn(const Dims& shape) {
  return lazy::observed("randn", {}, [&] {
    const Tensor bits = random_bits("randn", shape);
    const Tensor low_bits =
        record::map("randn", Op::Modulo, kInt64, {bits, Literal(1 << kFloatBits)});
    const Tensor above_zero = (high_bits(bits) + Literal(1)) * Literal(kFloatStep);
    const Tensor angle = low_bits * Literal(2 * std::numbers::pi * kFloatStep);
    return (above_zero.log() * Literal(-2)).sqrt() * angle.cos();
  });
}

Tensor randint(int64_t low, int64_t high, const Dims& shape) {
  return lazy::observed("randint", {}, [&] {
    if (low >= high) fail("randint: the range [{}, {}) is empty", low, high);
    const uint64_t range = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
    return record::map("randint", Op::Modulo, kInt64,
                       {random_bits("randint", shape), Scalar(range)}) +
           low;
  });
}

}  // namespace tarry
