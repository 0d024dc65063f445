// Factors are multiplied out of their order, and some of them together can leave the range of the
// dtype though the product in order never does: in 0 * 2 * 2 * ... the twos alone overflow, and
// then give NaN. So a partial product is a float64 with an exponent of its own.

#include "lazy/ops/products.h"

#include <bit>
#include <functional>

#include "graph/shape_rules.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/scan.h"

namespace tarry::lazy {
namespace {

/// The number `mantissa * kRadix ** exponent`. Its mantissa is within a factor of kRadix of one, or
/// else zero, infinite or NaN. So float64 holds the product of two mantissas, and scaling is exact.
using Scaled = std::array<Tensor, 2>;
constexpr double kRadix = 0x1p400;

Tensor below(const Operand& a, const Operand& b) { return compare("prod", graph::Op::Lt, a, b); }

/// The same number, with one factor of kRadix moved out of the mantissa or into it.
Scaled shifted(const Scaled& x, const Tensor& out, const Tensor& in) {
  const auto& [mantissa, exponent] = x;
  return {
      where(out, mantissa * Literal(1 / kRadix), where(in, mantissa * Literal(kRadix), mantissa)),
      exponent + out.to(kInt32) - in.to(kInt32)};
}

Scaled normalized(const Scaled& x) {
  const Tensor size = x[0].abs();
  return shifted(x, below(Literal(kRadix), size), below(size, Literal(1 / kRadix)));
}

Scaled times(const Scaled& a, const Scaled& b) { return normalized({a[0] * b[0], a[1] + b[1]}); }

Scaled to_scaled(const Tensor& x) {
  const Tensor zeros =
      record::fill("prod", impl(x).session(), Literal(0), {.dtype = kInt32, .sizes = x.sizes()});
  const Scaled plain = {x.detach().to(kFloat64), zeros};
  return x.dtype() == kFloat64 ? normalized(normalized(plain)) : plain;
}

Tensor from_scaled(Scaled x, Dtype dtype) {
  // So many factors take any mantissa out of the range of float64.
  constexpr int kMostShifts = 4;
  for (int i = 0; i < kMostShifts; ++i)
    x = shifted(x, below(x[1], Literal(0)), below(Literal(0), x[1]));
  return x[0].to(dtype);
}

}  // namespace

Tensor row_products(const Tensor& matrix) {
  const int64_t length = matrix.size(1);
  const auto padded = static_cast<int64_t>(std::bit_ceil<uint64_t>(length));
  Scaled x = to_scaled(pad(matrix.detach(), {0, padded - length}, 1));
  for (int64_t half = padded / 2; half > 0; half /= 2) {
    x = times({x[0].slice(1, 0, half), x[1].slice(1, 0, half)},
              {x[0].slice(1, half), x[1].slice(1, half)});
  }
  return from_scaled(x, matrix.dtype());
}

Tensor running_products(const Tensor& x, int64_t dim) {
  graph::resolve_axis("cumprod", dim, impl(x, "cumprod").layout.rank());
  if (!graph::is_float(x.dtype())) return scan(x.to(kInt64), dim, std::multiplies());
  return from_scaled(scan(to_scaled(x), dim, times), x.dtype());
}

}  // namespace tarry::lazy
