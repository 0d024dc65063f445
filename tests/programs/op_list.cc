#include "tests/programs/op_list.h"

#include <array>

#include "tarry/tarry.h"

namespace tarry::test {

#define ROW(kind, ...)                                                                         \
  ListedOp {                                                                                   \
    .text = #__VA_ARGS__, .domain = graph::Domain::kind,                                       \
    .apply = [](const Tensor& X, const Tensor& Y, int64_t D) -> Tensor { return __VA_ARGS__; } \
  }

std::span<const ListedOp> listed_ops() {
  // Most functions get arguments in their domains, since NaN would hide all that follows.
  static constexpr std::array kOps = {
      ROW(Number, (-X)),
      ROW(Number, X.abs()),
      ROW(Any, X.exp()),
      ROW(Any, X.log()),
      ROW(Number, X.abs().sqrt()),
      ROW(Any, X.tanh()),
      ROW(Any, X.erf()),
      ROW(Any, X.erfc()),
      ROW(Any, X.sin()),
      ROW(Any, X.cos()),
      ROW(Any, X.tan()),
      ROW(Any, (X / 16).asin()),
      ROW(Any, (X / 16).acos()),
      ROW(Any, (X / 16).atanh()),
      ROW(Any, X.sinh()),
      ROW(Any, X.cosh()),
      ROW(Any, X.asinh()),
      ROW(Number, (X.abs() + 1.5).acosh()),
      ROW(Number, X.abs().log1p()),
      ROW(Number, (X.abs() + 0.5).log2()),
      ROW(Number, (X.abs() + 0.5).log10()),
      ROW(Any, X.exp2()),
      ROW(Any, X.expm1()),
      ROW(Float, X.floor()),
      ROW(Float, X.round()),
      ROW(Any, (X + Y)),
      ROW(Number, (X - Y)),
      ROW(Any, (X * Y)),
      ROW(Number, (X / (Y.abs() + 0.5))),
      ROW(Float, (X.abs() + 0.5).pow(Y)),
      ROW(Any, atan2(X, Y)),

      ROW(Integer, floor_divide(X, Y + (Y == 0))),
      ROW(Number, (X % (Y + (Y == 0)))),
      ROW(Float, copysign(fmod(X, Y.abs() + 0.75), (Y < 1) * 2 - 1)),
      ROW(Any, maximum(X, Y)),
      ROW(Any, minimum(X, Y)),
      ROW(Integer, (X & Y)),
      ROW(Integer, (X | Y)),
      ROW(Integer, (X ^ Y)),
      ROW(Integer, bitwise_left_shift(X, Y)),
      ROW(Integer, bitwise_right_shift(X, Y)),
      ROW(Any, (X == Y)),
      ROW(Any, (X != Y)),
      ROW(Any, (X <= Y)),
      ROW(Any, where(X < Y, X, Y)),
      ROW(Any, X.sum(D)),
      ROW(Any, X.sum()),
      ROW(Any, X.prod(D, true)),
      ROW(Any, X.amax(D)),
      ROW(Any, X.amin(D, true)),
      ROW(Any, X.flip(D)),
      ROW(Any, X.clone()),

      ROW(Number, X.relu()),
      ROW(Any, X.sigmoid()),
      ROW(Float, gelu(X)),
      ROW(Number, X.pow(3)),
      ROW(Number, X.clamp(0, 2)),
      ROW(Any, logical_xor(X, Y)),
      ROW(Float, dropout(X, 0.5)),
      ROW(Float, (X - X.mean(D, true))),
      ROW(Float, X.var(D, false)),
      ROW(Float, softmax(X, D)),
      ROW(Float, log_softmax(X, D)),
      ROW(Float, layer_norm(X, X.size(-1))),
      ROW(Float, mse_loss(X, Y.expand(X.sizes()))),
      ROW(Any, X.any(D)),
      ROW(Number, X.argmin(D)),
      ROW(Number, std::get<0>(X.max(D))),
      ROW(Any, X.cumsum(D)),
      ROW(Any, std::get<0>(X.slice(D, 0, 40).sort(D))),
      ROW(Any, X.unsqueeze(0).tril(1)),
      ROW(Any, pad(X, {1, 2}, 1)),
      ROW(Any, stack({X, Y.expand(X.sizes())}, D)),
  };
  return kOps;
}

}  // namespace tarry::test
