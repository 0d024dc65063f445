#pragma once

#include <span>
#include <string_view>

#include "graph/op_table.h"
#include "tarry/tensor.h"

namespace tarry::test {

/// An op that needs no operand of a special shape: `X` has at least one axis, `D` is one of them,
/// and `Y` broadcasts to `X`.
struct ListedOp {
  /// Its code.
  std::string_view text;
  /// The dtypes that both tensors must have.
  graph::Domain domain;
  Tensor (*apply)(const Tensor& X, const Tensor& Y, int64_t D);
};

/// The primitives, nearly bare, and then ops that are composed of them.
std::span<const ListedOp> listed_ops();

}  // namespace tarry::test
