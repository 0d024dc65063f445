#pragma once

#include <functional>
#include <string>
#include <utility>

#include "graph/fail.h"
#include "graph/op_table.h"
#include "tarry/tarry.h"
#include "tests/programs/dice.h"

namespace tarry::test {

struct Term {
  Tensor value;
  /// The expression that made it, for the listing of a program that fails.
  std::string text;
};

template <typename... Args>
Term term(const Tensor& value, fmt::format_string<Args...> text, Args&&... args) {
  return {.value = value, .text = fmt::format(text, std::forward<Args>(args)...)};
}

/// Records random expressions. What it chooses depends on the dice, on shapes and on dtypes, and
/// never on a value or on where the cuts fall.
class Expressions {
 public:
  /// `variable` gives one of the program's.
  Expressions(Dice& dice, std::function<Term()> variable)
      : dice_(dice), variable_(std::move(variable)) {}

  /// The size that axes have most often.
  void set_length(int64_t length) { length_ = length; }
  /// A number that ops take from the host. Nothing that is chosen depends on it.
  void set_scalar(double scalar) { scalar_ = scalar; }
  /// From now on there is no other leaf: each fresh float moves along a line as this number does.
  /// Nothing is made whose gradient is only a convention, as that of a place scattered to twice.
  void set_parameter(Tensor parameter) { parameter_ = std::move(parameter); }
  /// How many values may be scattered along an axis, if the gradient allows `wanted`.
  int64_t most_scattered(int64_t wanted) const { return parameter_.defined() ? 1 : wanted; }

  /// The same choices, for a function whose only variables are those that `argument` gives.
  Expressions within_function(Dice& dice, std::function<Term()> argument) const;

  Dims shape();
  Dtype dtype(graph::Domain domain);
  /// It may be a leaf that requires a gradient.
  Term fresh(const Dims& shape, Dtype dtype);
  Term uploaded(const Dims& shape, Dtype dtype);
  Term indices(const Dims& shape, int64_t bound);

  /// It shares the storage of `x`, unless it is a reshape that strides cannot express.
  Term view_of(Term x);
  Term derived(Term x, int depth);
  /// An operand beside `x` that broadcasts to `shape`. Half the time it is made from `x`, which is
  /// where aliasing goes wrong.
  Term partner(const Term& x, const Dims& shape, int depth);
  /// The same, with just that shape and the dtype of `x`.
  Term operand(const Term& x, const Dims& shape, int depth);
  /// A product, a convolution, a pool or attention.
  Term layer(const Term& x, int depth);

  Term within(graph::Domain domain, const Term& x);
  static Term converted(const Term& x, Dtype dtype);

 private:
  int64_t size();
  int64_t axis_of(const Term& x) { return dice_.below(x.value.dim()); }
  Term slice_of(const Term& x, int64_t axis, int64_t length);
  Term recut(const Term& x, Dims shape);

  Term operation(Term x, int depth);
  Term listed(Term x, int depth);
  Term with_scalar(const Term& x);
  Term indexed(const Term& x, int depth);
  Term product(const Term& x, int depth);
  Term windowed(const Term& x, int depth);
  Term attention(const Term& x, int depth);

  Dice& dice_;
  std::function<Term()> variable_;
  int64_t length_ = 1;
  double scalar_ = 0;
  Tensor parameter_;
};

}  // namespace tarry::test
