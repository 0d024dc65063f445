#include "tarry/creation.h"

#include "graph/shape_rules.h"
#include "lazy/ops/fitting.h"
#include "lazy/recording/generator.h"
#include "lazy/recording/observing.h"
#include "lazy/recording/primitives.h"
#include "lazy/recording/sessions.h"
#include "tarry/devices.h"

namespace tarry {
namespace {

using lazy::Literal;
namespace record = lazy::record;

constexpr int64_t kRandomStateVersion = 1;

lazy::Session& here() { return lazy::session_of(current_device()); }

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
  lazy::check_fits("full", value, dtype);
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

}  // namespace tarry
