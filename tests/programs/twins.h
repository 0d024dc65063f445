#pragma once

#include <functional>
#include <string>

#include "tarry/tarry.h"
#include "tests/oracle/eager.h"

// Each op here is done twice: by Tarry, and by the eager model.

namespace tarry::test {

struct Twin {
  Tensor lazy;
  oracle::Eager eager;
  /// The expression that made it, for the listing of a program that fails.
  std::string text;

  const oracle::Shape& shape() const { return eager.shape(); }
  int64_t rank() const { return eager.rank(); }
};

struct BinaryOp {
  std::string name;
  std::function<Tensor(const Tensor&, const Tensor&)> lazy;
  std::function<double(double, double)> eager;
};

Twin upload(const oracle::Eager& values, Dtype dtype);
Twin filled(const oracle::Shape& shape, int value);

Twin transposed(const Twin& x, int64_t a, int64_t b);
Twin sliced(const Twin& x, int64_t axis, int64_t start, int64_t length, int64_t step);
Twin selected(const Twin& x, int64_t axis, int64_t index);
Twin expanded(const Twin& x, const oracle::Shape& shape);
/// A view of a contiguous tensor, and a copy of any other.
Twin reshaped(const Twin& x, const oracle::Shape& shape);

Twin converted(const Twin& x, Dtype dtype);
Twin flipped(const Twin& x, int64_t axis);
Twin joined(const Twin& a, const Twin& b, int64_t axis);
/// `b` broadcasts to `a`.
Twin combined(const BinaryOp& op, const Twin& a, const Twin& b);
Twin clamped(const Twin& x, int limit);
/// A sum, or else a maximum. The axis stays, with size one.
Twin reduced(const Twin& x, int64_t axis, bool sum);
Twin multiplied(const Twin& a, const Twin& b);
Twin gathered(const Twin& x, int64_t axis, const Twin& index);
Twin scattered(const Twin& x, int64_t axis, const Twin& index, const Twin& values);

}  // namespace tarry::test
