#include "tests/oracle/estimates.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "graph/attention.h"
#include "graph/convolution.h"
#include "graph/scan.h"
#include "graph/sort.h"
#include "tests/oracle/arithmetic.h"

namespace tarry::oracle {
namespace {

using graph::Attention;
using graph::Kind;
using graph::NodeId;
using graph::Op;
using graph::Word;
using Reals = std::vector<double>;

constexpr double kUnknown = std::numeric_limits<double>::infinity();
constexpr double kRoundingsOfAFunction = 16;
/// For a sum that the compiler may start from another value than zero.
constexpr double kRoundingsOfAnAccumulator = 64;
constexpr double kTf32Rounding = 0x1p-10;
/// Multiples of this whose magnitudes add up to less than that are summed exactly, in any order.
constexpr double kExactStep = 1.0 / 256;
constexpr double kExactTotal = 1 << 15;

double real(Word word) { return std::bit_cast<double>(word); }
Word word(double real) { return std::bit_cast<Word>(real); }

/// Relative to the result. In float64 the interpreter's own rounding counts too.
double rounding_of(Dtype dtype) {
  if (graph::is_half(dtype)) return 0x1p-8;
  return dtype == kFloat64 ? 0x1p-52 : 0x1p-24;
}

/// Under this, results lose digits.
double least_normal(Dtype dtype) { return dtype == kFloat64 ? 0x1p-1022 : 0x1p-126; }

bool is_multiple(double x, double step) { return std::floor(x / step) == x / step; }

bool is_approximated(Op op) {
  constexpr std::array kExact = {Op::Convert, Op::Identity, Op::Neg,     Op::Abs,    Op::Sqrt,
                                 Op::Floor,   Op::Round,    Op::Add,     Op::Sub,    Op::Mul,
                                 Op::Div,     Op::Fmod,     Op::Maximum, Op::Minimum};
  return std::ranges::find(kExact, op) == kExact.end();
}

struct Interval {
  double middle = 0;
  double error = 0;

  bool holds_zero() const { return std::abs(middle) <= error; }
};

/// Whether the ends of the intervals may not show how far the result can move. The sign of a zero
/// is not followed, so it counts as lying on both sides.
bool may_jump(Op op, Dtype to, Interval a, Interval b) {
  const double error = a.error + b.error;
  if (graph::info(op).kind == Kind::Comparison)
    return error > 0 && std::abs(a.middle - b.middle) <= error;
  // clang-format off
  switch (op) {
    case Op::Convert: return to == kBool && error > 0 && a.holds_zero();
    case Op::Sin:
    case Op::Cos:     return error > 0.5;
    case Op::Tan:     return std::abs(std::cos(a.middle)) <= error;
    case Op::Div:     return b.holds_zero();
    case Op::Fmod:    return error > 0;
    case Op::CopySign: return b.holds_zero();
    case Op::Atan2:   return a.holds_zero() && b.middle <= b.error;
    case Op::Pow:     return error > 0 ? a.middle <= a.error : a.middle == 0 && b.middle < 0;
    default:          return false;
  }
  // clang-format on
}

double error_on_floats(Op op, Dtype from, Dtype to, Interval a, Interval b) {
  if (may_jump(op, to, a, b)) return kUnknown;
  const auto at = [&](double x, double y) { return compute(op, from, to, {word(x), word(y), 0}); };
  const bool is_spread = a.error + b.error > 0;
  const Word middle = at(a.middle, b.middle);
  const double result = real(graph::rounded(middle, to));

  double error = 0;
  for (int corner = 0; is_spread && corner < 4; ++corner) {
    const Word end = at(a.middle + (corner % 2 == 0 ? a.error : -a.error),
                        b.middle + (corner / 2 == 0 ? b.error : -b.error));
    if (graph::is_float(to)) {
      const double distance = std::abs(real(graph::rounded(end, to)) - result);
      if (!std::isfinite(distance)) return kUnknown;
      error = std::max(error, distance);
    } else if (end != middle) {
      return kUnknown;
    }
  }
  if (!graph::is_float(to) || !is_approximated(op) || !std::isfinite(real(middle))) return error;
  return error + kRoundingsOfAFunction * rounding_of(to) * (std::abs(result) + error) +
         least_normal(to);
}

class Estimator {
 public:
  Estimator(const graph::Graph& graph, std::vector<Value> values)
      : graph_(graph), values_(std::move(values)), errors_(graph.size()), terms_(graph.size()) {}

  std::vector<Estimate> run() {
    for (id_ = 0; id_ < graph_.size(); ++id_) {
      sources_ = graph_.operands(id_);
      errors_[id_].resize(values_[id_].size());
      terms_[id_].resize(values_[id_].size());
      bound();
      for (double& error : errors_[id_]) error = std::isnan(error) ? kUnknown : error;
    }
    std::vector<Estimate> estimates;
    for (const graph::Output& output : graph_.outputs()) {
      estimates.push_back({.dtype = graph_.node(output.node).dtype,
                           .value = values_[output.node],
                           .error = errors_[output.node]});
    }
    return estimates;
  }

 private:
  Op op() const { return graph_.node(id_).op; }
  Dtype dtype() const { return graph_.node(id_).dtype; }
  size_t numel() const { return values_[id_].size(); }
  Interval element(NodeId id, size_t i) const {
    return {.middle = real(values_[id][i]), .error = errors_[id][i]};
  }
  double worst_error(NodeId id) const { return std::ranges::max(errors_[id]); }
  bool is_exact(NodeId id) const { return worst_error(id) == 0; }
  void give_up() { std::ranges::fill(errors_[id_], kUnknown); }

  bool scans_by(graph::Scan::Combiner combiner) const {
    return op() == Op::Scan && graph_.attributes<graph::Scan>(id_).combiner == combiner;
  }

  /// Whether a source says where elements go.
  bool is_position(size_t source) const {
    if (op() == Op::Update) return source == 2;
    return source == 1 &&
           (op() == Op::View || op() == Op::Scan || graph::info(op()).kind == Kind::Indexed);
  }

  void bound() {
    const Kind kind = graph::info(op()).kind;
    if (kind == Kind::Source) return;
    if (graph::is_elementwise(op())) return bound_map();
    if (kind == Kind::Collective) return bound_collective();
    if (kind == Kind::Attention) return bound_attention();
    if (kind == Kind::Sort) return bound_sort();
    if (kind == Kind::Scan && sources_.size() > 1 && !is_exact(sources_[1])) return give_up();
    if (kind == Kind::Indexed && !is_exact(sources_[1])) return give_up();

    if (kind == Kind::Strided || op() == Op::Gather || op() == Op::Scatter ||
        (kind == Kind::Reduction && values_[sources_[0]].size() == numel())) {
      errors_[id_] = applied_to([&](NodeId id, size_t i) { return errors_[id][i]; });
      terms_[id_] = applied_to([&](NodeId id, size_t i) { return terms_[id][i]; });
    } else if (!graph::is_float(dtype())) {
      if (!std::ranges::all_of(sources_, [&](NodeId id) { return is_exact(id); })) give_up();
    } else if (scans_by(graph::Scan::kLogSumExp)) {
      give_up();
    } else if (const bool is_max = op() == Op::Max || scans_by(graph::Scan::kMax);
               is_max || op() == Op::Min || scans_by(graph::Scan::kMin)) {
      const double sign = is_max ? 1 : -1;
      errors_[id_] = applied_to([&](NodeId id, size_t i) { return sign * errors_[id][i]; });
      for (double& error : errors_[id_]) error = std::abs(error);
    } else {
      bound_accumulation();
    }
  }

  /// This node's op on other numbers, at the same positions.
  template <typename Number>
  Reals applied_to(Number number) const {
    std::array<Value, 3> others;
    std::vector<const Value*> sources;
    for (size_t k = 0; k < sources_.size(); ++k) {
      others[k] = values_[sources_[k]];
      for (size_t i = 0; !is_position(k) && i < others[k].size(); ++i)
        others[k][i] = word(number(sources_[k], i));
      sources.push_back(&others[k]);
    }
    Reals result(numel());
    std::ranges::transform(evaluate(graph_, id_, sources), result.begin(), real);
    return result;
  }

  template <typename Test>
  bool all_operands(Test test) const {
    for (size_t k = 0; k < sources_.size(); ++k) {
      for (size_t i = 0; !is_position(k) && i < values_[sources_[k]].size(); ++i) {
        if (!test(element(sources_[k], i))) return false;
      }
    }
    return true;
  }

  void bound_map() {
    const Dtype from = graph_.node(sources_.back()).dtype;
    for (size_t i = 0; i < numel(); ++i) {
      const Interval a = element(sources_[0], i);
      const Interval b = sources_.size() > 1 ? element(sources_[1], i) : Interval();
      double& error = errors_[id_][i];
      // The compiler drops such ops as `x * 1`, and then sees a product where there was none.
      for (const NodeId source : sources_) {
        if (values_[source][i] == values_[id_][i])
          terms_[id_][i] = std::max(terms_[id_][i], terms_[source][i]);
      }
      if (op() == Op::Where) {
        error = a.error + errors_[sources_[values_[sources_[0]][i] != 0 ? 1 : 2]][i];
      } else if (std::isinf(a.error + b.error + errors_[sources_.back()][i])) {
        error = kUnknown;
      } else if (graph::is_float(from)) {
        error = error_on_floats(op(), from, dtype(), a, b);
        if (op() == Op::Add) error += error_of_accumulator(i, a, b);
      }
    }
  }

  /// The order is certain unless the errors let two keys of one line change places.
  void bound_sort() {
    const NodeId keys = sources_[0];
    if (is_exact(keys)) return;
    if (std::isinf(worst_error(keys))) return give_up();
    const Dims sizes = graph_.sizes(keys);
    const int64_t axis = graph_.attributes<graph::Sort>(id_).axis;
    const int64_t stride = graph::product(sizes, axis + 1, sizes.size());
    for (int64_t i = 0; i < graph::numel(sizes); ++i) {
      for (int64_t back = 1; back <= i / stride % sizes[axis]; ++back) {
        if (may_jump(Op::Lt, kBool, element(keys, i), element(keys, i - back * stride)))
          return give_up();
      }
    }
  }

  void bound_collective() {
    const Op combiner = oracle::combiner_of(graph_.collective(id_));
    for (size_t i = 0; i < numel(); ++i) {
      const Interval x = element(sources_[0], i % graph_.type(sources_[0]).numel());
      errors_[id_][i] = graph::is_float(dtype()) && std::isfinite(x.error)
                            ? error_on_floats(combiner, dtype(), dtype(), x, x)
                            : x.error;
    }
  }

  /// A product that is added to something may add its terms to that, one by one.
  double error_of_accumulator(size_t i, Interval a, Interval b) {
    const double terms = terms_[sources_[0]][i] + terms_[sources_[1]][i];
    if (terms == 0) return 0;
    const double total = terms_[id_][i] = terms + std::abs(a.middle) + std::abs(b.middle);
    const auto is_plain = [](Interval x) {
      return x.error == 0 && is_multiple(x.middle, kExactStep);
    };
    if (is_plain(a) && is_plain(b) && total < kExactTotal) return 0;
    return kRoundingsOfAnAccumulator * rounding_of(dtype()) * total;
  }

  /// At least as many as any one element of the result has.
  double term_count() const {
    const auto numel_of = [&](size_t k) {
      return static_cast<double>(values_[sources_[k]].size());
    };
    if (op() == Op::Matmul) return graph_.sizes(sources_[0]).back();
    if (op() == Op::ScatterAdd)
      return graph_.sizes(sources_[1])[graph_.attributes<graph::IndexedAttributes>(id_).axis] + 1;
    if (op() == Op::Scan) return graph_.sizes(id_)[graph_.attributes<graph::Scan>(id_).axis];
    if (op() == Op::Convolve) return std::max(numel_of(0), numel_of(1));
    return numel_of(0) / numel();
  }

  graph::Precision precision() const {
    if (op() == Op::Matmul) return graph_.attributes<graph::Precision>(id_);
    if (op() == Op::Scan) return {.accumulator = kFloat64};
    return op() == Op::Convolve ? graph_.convolution(id_).precision
                                : graph::Precision{.accumulator = dtype()};
  }

  /// Each of these ops grows with the magnitudes of its operands, so it bounds its own error.
  void bound_accumulation() {
    const auto magnitude = [&](NodeId id, size_t i) { return std::abs(real(values_[id][i])); };
    // A device may multiply by the padding's zeros, or skip them.
    const auto is_finite = [](Interval x) { return std::isfinite(x.middle + x.error); };
    if (op() == Op::Convolve && !all_operands(is_finite)) return give_up();

    const bool multiplies = op() == Op::Matmul || op() == Op::Convolve;
    const bool is_plain =
        op() != Op::Prod && !scans_by(graph::Scan::kProd) && all_operands([&](Interval x) {
          // TensorFloat-32 holds such factors.
          if (multiplies && std::abs(x.middle) > 128) return false;
          return x.error == 0 && is_multiple(x.middle, multiplies ? 1.0 / 16 : kExactStep);
        });
    const Reals least = applied_to(magnitude);
    const Reals most = is_plain ? least : applied_to([&](NodeId id, size_t i) {
      return magnitude(id, i) + errors_[id][i];
    });
    const double rounding = (term_count() + 2) * rounding_of(precision().accumulator) +
                            (precision().tf32 ? 2 * kTf32Rounding : 0);
    for (size_t i = 0; i < numel(); ++i) {
      if (is_plain && most[i] < kExactTotal) continue;
      errors_[id_][i] = most[i] < 1e37
                            ? most[i] - least[i] + rounding * most[i] + least_normal(dtype())
                            : kUnknown;
    }
    if (op() == Op::Prod) return give_up_where_partial_products_leave_the_range();
    if (multiplies) terms_[id_] = most;
    if (precision().accumulator != dtype()) bound_last_rounding();
  }

  /// A 16-bit result is rounded from float32 sums, unless it is added to float32 as it is made.
  void bound_last_rounding() {
    const Reals sums = applied_to([&](NodeId id, size_t i) { return real(values_[id][i]); });
    for (size_t i = 0; i < numel(); ++i) {
      const Interval sum{.middle = sums[i], .error = errors_[id_][i]};
      if (!std::isfinite(sum.middle + sum.error)) continue;
      errors_[id_][i] = std::max(error_on_floats(Op::Convert, kFloat32, dtype(), sum, {}),
                                 std::abs(sum.middle - real(values_[id_][i])) + sum.error);
    }
  }

  void give_up_where_partial_products_leave_the_range() {
    const Reals reach = applied_to([&](NodeId id, size_t i) {
      const Interval x = element(id, i);
      return std::max(std::abs(x.middle) + x.error, x.middle == 0 ? 1 : 1 / std::abs(x.middle));
    });
    for (size_t i = 0; i < numel(); ++i) {
      if (std::isnan(reach[i]) || reach[i] > 1e37) errors_[id_][i] = kUnknown;
    }
  }

  /// One bound for all elements, from the greatest of each operand.
  void bound_attention() {
    const auto form = graph_.attributes<Attention>(id_);
    Reals greatest;
    double relative = form.precision.tf32 ? 4 * kTf32Rounding : 0;
    for (const NodeId source : sources_) {
      double most = least_normal(kFloat32);
      for (size_t i = 0; graph::is_float(graph_.node(source).dtype) && i < errors_[source].size();
           ++i) {
        const Interval x = element(source, i);
        if (!std::isfinite(x.middle)) return give_up();
        most = std::max(most, std::abs(x.middle) + x.error);
      }
      greatest.push_back(most);
      relative += worst_error(source) / most;
    }
    const Dims query = graph_.sizes(sources_[Attention::kQuery]);
    const Dims value = graph_.sizes(sources_[Attention::kValue]);
    const double rounding = rounding_of(form.precision.accumulator);
    const double scale = greatest[Attention::kScale];
    const double score =
        scale * query[3] * greatest[Attention::kQuery] * greatest[Attention::kKey] +
        (sources_.size() > form.mask_operand() ? greatest.back() : 0);
    const double queries = static_cast<double>(query[2] * query[1]) / value[1];
    relative += 3 * std::expm1(2 * score * (relative + (query[3] + 4) * rounding)) +
                (queries + value[2] + value[3] + 4 * kRoundingsOfAFunction) * rounding;

    // In 16 bits, the shares or the scores' gradients are rounded, and then the results.
    const Dtype operands = graph_.node(sources_[Attention::kQuery]).dtype;
    if (graph::is_half(operands)) relative += 3 * rounding_of(operands);
    const double kept = 1 / (1 - greatest[Attention::kRate]);
    double size = kept * greatest[Attention::kValue];
    if (form.backward) {
      const double gradient = kept * greatest[Attention::kGradient];
      const double by_score = 2 * gradient * value[3] * greatest[Attention::kValue];
      const std::array sizes = {by_score * scale * greatest[Attention::kKey],
                                by_score * scale * greatest[Attention::kQuery] * queries,
                                gradient * queries, by_score};
      size = sizes[graph_.node(id_).result];
    }
    if (std::max(size, score) > (operands == kFloat16 ? 6e4 : 1e30)) return give_up();
    // Each of a float16's terms may be rounded to a multiple of its least subnormal.
    const double floor = operands == kFloat16
                             ? 0x1p-24 * (1 + (queries + value[2]) * std::ranges::max(greatest))
                             : least_normal(dtype());
    std::ranges::fill(errors_[id_], size * relative + floor);
    std::ranges::fill(terms_[id_], size);
  }

  const graph::Graph& graph_;
  std::vector<Value> values_;
  /// Where a value is not a finite float, its error is zero or unknown.
  std::vector<Reals> errors_;
  /// For an element that a product has added up: the sum of its terms' magnitudes.
  std::vector<Reals> terms_;
  NodeId id_ = 0;
  std::span<const NodeId> sources_;
};

}  // namespace

bool Estimate::admits(size_t element, Word actual) const {
  if (actual == value[element] || std::isinf(error[element])) return true;
  if (!graph::is_float(dtype)) return false;
  if (std::isnan(real(value[element]))) return std::isnan(real(actual));
  return std::abs(real(actual) - real(value[element])) <= error[element];
}

std::vector<Estimate> estimate(const graph::Graph& graph, std::span<const Value> inputs,
                               std::span<const Word> scalars) {
  return Estimator(graph, interpret_nodes(graph, inputs, scalars)).run();
}

}  // namespace tarry::oracle
