#include "tests/programs/exact_program.h"

#include <algorithm>
#include <array>

#include "graph/fail.h"
#include "tests/inspection.h"
#include "tests/programs/dice.h"
#include "tests/programs/twins.h"

namespace tarry::test {
namespace {

using oracle::Eager;
using oracle::Shape;

constexpr int64_t kVariables = 6;
constexpr int64_t kMaxElements = 5000;
/// A product of two such values, summed over the longest axis, is still exact in a float.
constexpr int kLimit = 50;
constexpr auto kSizes = std::to_array<int64_t>({1, 2, 3, 4, 5, 7, 8, 16, 17, 33, 65});

const std::vector<BinaryOp>& binary_ops() {
  static const std::vector<BinaryOp> ops = {
      {.name = "add", .lazy = std::plus(), .eager = std::plus()},
      {.name = "sub", .lazy = std::minus(), .eager = std::minus()},
      {.name = "mul", .lazy = std::multiplies(), .eager = std::multiplies()},
      {.name = "maximum",
       .lazy = maximum,
       .eager = [](double a, double b) { return std::max(a, b); }},
      {.name = "below_or_negated",
       .lazy = [](const Tensor& a, const Tensor& b) { return where(a < b, a, -b); },
       .eager = [](double a, double b) { return a < b ? a : -b; }},
  };
  return ops;
}

class Runner {
 public:
  void run(const Statement& statement) {
    dice_ = Dice(statement.seed);
    const int64_t kind = below(20);
    if (kind < 4) return bind(view_of(variable()));
    if (kind < 10) return bind(expression(statement.depth));
    if (kind < 16) return write(statement.depth - 1);
    if (kind < 17) return drop();
    if (kind < 18) return check(view_of(variable()));
    listing_ += "mark_step();\n";
    mark_step();
  }

  void check_all() {
    for (const std::optional<Twin>& each : variables_) {
      if (each) check(*each);
    }
  }

  const std::string& listing() const { return listing_; }

 private:
  int64_t below(int64_t bound) { return dice_.below(bound); }
  int64_t axis_of(const Twin& x) { return below(x.rank()); }
  int64_t size() { return dice_.pick(kSizes); }

  Twin fresh(const Shape& shape, int64_t low = -9, int64_t high = 10, Dtype dtype = kFloat32) {
    const auto element = [&](const Shape&) { return low + below(high - low); };
    return upload(Eager::tabulate(shape, element), dtype);
  }

  Twin variable() {
    const int64_t slot = below(kVariables);
    if (!variables_[slot]) {
      Shape shape(1 + below(3));
      for (int64_t& extent : shape) extent = shape.size() == 3 ? 1 + below(9) : size();
      if (shape.size() == 2 && below(2) == 0) shape[1] = shape[0];
      return bound(slot, below(5) == 0 ? filled(shape, static_cast<int>(below(2))) : fresh(shape));
    }
    return *variables_[slot];
  }

  Twin slice_of(const Twin& x, int64_t axis, int64_t length) {
    const int64_t step = 2 * length <= x.shape()[axis] ? 1 + below(2) : 1;
    return sliced(x, axis, below(x.shape()[axis] - (length - 1) * step), length, step);
  }

  /// Always shares the storage of `x`, unless it is a reshape that strides cannot express.
  Twin view_of(Twin x) {
    while (below(3) > 0) {
      const int64_t axis = axis_of(x);
      const int64_t extent = x.shape()[axis];
      const int64_t kind = below(6);
      if (kind < 2) {
        x = slice_of(x, axis, 1 + below(extent));
      } else if (kind < 4) {
        x = transposed(x, axis, axis_of(x));
      } else if (kind < 5 && x.rank() > 1) {
        x = selected(x, axis, below(extent));
      } else {
        x = reshaped(
            x, below(2) == 0 ? Shape{x.eager.numel()} : Shape{x.eager.numel() / extent, extent});
      }
    }
    return x;
  }

  /// Something that broadcasts to `shape`, if possible cut out of `x`.
  Twin fitted(Twin x, const Shape& shape) {
    while (x.rank() > std::ssize(shape)) x = selected(x, 0, below(x.shape()[0]));
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      const int64_t wanted = shape[shape.size() - x.rank() + axis];
      if (x.shape()[axis] < wanted && below(2) == 0) return fresh(shape);
      if (x.shape()[axis] != wanted) x = slice_of(x, axis, x.shape()[axis] > wanted ? wanted : 1);
    }
    return x;
  }

  /// An operand beside `x`. Half the time it is made from `x`, which is where aliasing goes wrong.
  Twin partner(const Twin& x, const Shape& shape, int depth) {
    return fitted(below(2) == 0 ? derived(x, depth) : expression(depth), shape);
  }

  Twin expression(int depth) { return derived(view_of(variable()), depth); }

  Twin derived(Twin x, int depth) {
    while (depth-- > 0 && below(4) > 0) {
      Twin next = operation(x, depth);
      if (next.eager.numel() > kMaxElements) break;
      x = within_limit(next.eager) ? std::move(next) : clamped(next, kLimit);
    }
    return x;
  }

  Twin operation(const Twin& x, int depth) {
    const int64_t axis = axis_of(x);
    Shape other = x.shape();
    other[axis] = 1 + below(9);
    const auto operand = [&] { return expanded(partner(x, other, depth), other); };
    const auto index = [&] { return fresh(other, 0, x.shape()[axis], kInt64); };
    // clang-format off
    switch (below(16)) {
      case 0:  return converted(x, x.lazy.dtype());
      case 1:  return converted(x, below(2) == 0 ? kInt64 : kFloat32);
      case 2:  return flipped(x, axis);
      case 3:  return view_of(x);
      case 4:  return transposed(x, 0, x.rank() - 1);
      case 5:  return joined(x, operand(), axis);
      case 6:  return gathered(x, axis, index());
      case 7:  { const Twin where = index(); return scattered(x, axis, where, operand()); }
      case 8:  return reduced(x, axis, below(2) == 0);
      case 9:  return combined(binary_ops()[1], x, reduced(x, axis, below(2) == 0));
      case 10: if (x.rank() > 1) return product(x, depth); [[fallthrough]];
      default: {
        const BinaryOp& op = binary_ops()[below(std::ssize(binary_ops()))];
        return combined(op, x, partner(x, x.shape(), depth));
      }
    }
    // clang-format on
  }

  Twin product(const Twin& x, int depth) {
    const Shape shape = {x.shape().back(),
                         x.shape().back() <= 65 && below(2) == 0 ? x.shape().back() : size()};
    return multiplied(x, expanded(partner(x, shape, depth), shape));
  }

  static bool within_limit(const Eager& x) {
    return std::ranges::all_of(x.values(), [](double value) { return std::abs(value) <= kLimit; });
  }

  void write(int depth) {
    const Twin whole = variable();
    const Twin target = below(2) == 0 ? whole : view_of(whole);
    const Twin source = partner(below(2) == 0 ? whole : target, target.shape(), depth);
    if (target.eager.has_repeats()) return;
    const Tensor values = source.lazy.to(target.lazy.dtype());
    const Eager sum = combined(binary_ops()[0], target, source).eager;
    const bool adds = below(3) > 0 && within_limit(sum);
    listing_ += fmt::format("{}.{}({});\n", target.text, adds ? "add_" : "copy_", source.text);
    adds ? target.lazy.add_(values) : target.lazy.copy_(values);
    target.eager.assign(adds ? sum : source.eager);
  }

  void bind(Twin value) { bound(below(kVariables), std::move(value)); }

  Twin bound(int64_t slot, Twin value) {
    listing_ += fmt::format("v{} = {};\n", slot, value.text);
    value.text = fmt::format("v{}", slot);
    return variables_[slot].emplace(std::move(value));
  }

  void drop() {
    const int64_t slot = below(kVariables);
    listing_ += fmt::format("v{} = {{}};\n", slot);
    variables_[slot].reset();
  }

  void check(const Twin& x) {
    listing_ += fmt::format("read({});\n", x.text);
    if (x.lazy.sizes() != Dims(x.shape())) fail("the shape is {}", x.lazy.sizes());
    const std::vector<double> actual = x.lazy.to_vector<double>();
    const std::vector<double> expected = x.eager.values();
    const auto [wrong, right] = std::ranges::mismatch(actual, expected);
    if (wrong == actual.end()) return;
    fail("element {} is {}, not {}", wrong - actual.begin(), *wrong, *right);
  }

  Dice dice_;
  std::array<std::optional<Twin>, kVariables> variables_;
  std::string listing_;
};

}  // namespace

std::optional<std::string> check_against_eager_model(const Program& program) {
  for (const bool donate : {false, true}) {
    set_donation(donate);
    Runner runner;
    try {
      for (const Statement& statement : program) runner.run(statement);
      runner.check_all();
    } catch (const Error& error) {
      return fmt::format("{}with donation {}: {}", runner.listing(), donate ? "on" : "off",
                         error.what());
    }
  }
  return std::nullopt;
}

}  // namespace tarry::test
