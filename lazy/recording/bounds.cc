#include "lazy/recording/bounds.h"

#include <bit>
#include <optional>

#include "graph/scan.h"
#include "graph/sort.h"

namespace tarry::lazy {
namespace {

using graph::NodeId;
using graph::Op;
using Wide = __int128;
/// None if nothing is known.
using Result = std::optional<Bounds>;

/// For a function that is monotonic in each operand, whose extremes are at the corners.
Result over_corners(Bounds a, Bounds b, const auto& function) {
  const auto [least, greatest] = std::minmax(
      {function(Wide{a.least}, Wide{b.least}), function(Wide{a.least}, Wide{b.greatest}),
       function(Wide{a.greatest}, Wide{b.least}), function(Wide{a.greatest}, Wide{b.greatest})});
  if (least < INT64_MIN || greatest > INT64_MAX) return {};
  return Bounds{static_cast<int64_t>(least), static_cast<int64_t>(greatest)};
}

Result of_equality(Op op, Bounds a, Bounds b) {
  const bool differ = a.greatest < b.least || b.greatest < a.least;
  if (!differ && (a.least != a.greatest || b.least != b.greatest)) return {};
  const int64_t truth = differ == (op == Op::Ne) ? 1 : 0;
  return Bounds{truth, truth};
}

Result of_bits(Op op, Bounds a, Bounds b) {
  if (op == Op::And && (a.least >= 0 || b.least >= 0))
    return Bounds{
        0, std::min(a.least >= 0 ? a.greatest : INT64_MAX, b.least >= 0 ? b.greatest : INT64_MAX)};
  if (a.least < 0 || b.least < 0) return {};
  const int width = std::bit_width(static_cast<uint64_t>((a | b).greatest));
  return Bounds{0, static_cast<int64_t>((uint64_t{1} << width) - 1)};
}

Result of_binary(Op op, Bounds a, Bounds b) {
  // clang-format off
  switch (op) {
    case Op::Add:      return over_corners(a, b, std::plus());
    case Op::Sub:      return over_corners(a, b, std::minus());
    case Op::Mul:      return over_corners(a, b, std::multiplies());
    case Op::Quotient: return b.contains(0) ? Result() : over_corners(a, b, std::divides());
    case Op::Modulo:   return b.least > 0 ? Bounds{0, b.greatest - 1} : Result();
    case Op::Maximum:  return over_corners(a, b, std::ranges::max);
    case Op::Minimum:  return over_corners(a, b, std::ranges::min);
    case Op::Lt:       return over_corners(a, b, [](Wide x, Wide y) { return Wide{x < y}; });
    case Op::Le:       return over_corners(a, b, [](Wide x, Wide y) { return Wide{x <= y}; });
    case Op::Eq:
    case Op::Ne:       return of_equality(op, a, b);
    case Op::And:
    case Op::Or:
    case Op::Xor:      return of_bits(op, a, b);
    default:           return {};
  }
  // clang-format on
}

Result of_scan(graph::Scan::Combiner combiner, Bounds terms, int64_t length) {
  if (combiner == graph::Scan::kSum) return of_binary(Op::Mul, terms, {1, length});
  for (int64_t factors = 1; combiner == graph::Scan::kProd && factors < length; factors *= 2) {
    const Result doubled = of_binary(Op::Mul, terms, terms);
    if (!doubled) return {};
    terms = terms | *doubled;
  }
  return terms;
}

Result of_node(const graph::Graph& tape, NodeId node, const std::function<Bounds(NodeId)>& of) {
  const Op op = tape.node(node).op;
  const std::span<const NodeId> in = tape.operands(node);
  const auto exactly = [](int64_t value) { return Bounds{value, value}; };
  if (op == Op::Scalar || op == Op::Constant) return exactly(tape.packed_attributes(node).back());
  if (op == Op::Iota) return Bounds{0, tape.type(node).numel() - 1};
  if (op == Op::Sort)
    return Bounds{0, tape.sizes(in[0])[tape.attributes<graph::Sort>(node).axis] - 1};
  if (in.empty() || graph::is_float(tape.node(in[0]).dtype)) return {};
  switch (op) {
    case Op::View:
    case Op::Identity:
    case Op::Convert:
    case Op::Max:
    case Op::Min:
      return of(in[0]);
    case Op::Update:
      return of(in[0]) | of(in[1]);
    case Op::Gather:
      return of(in[0]) | exactly(0);
    case Op::Scatter:
      return of(in[0]) | of(in[2]);
    case Op::Where: {
      const Bounds condition = of(in[0]);
      if (condition.least == condition.greatest) return of(in[condition.least != 0 ? 1 : 2]);
      return of(in[1]) | of(in[2]);
    }
    case Op::Neg:
      return of_binary(Op::Sub, exactly(0), of(in[0]));
    case Op::Abs: {
      const Result negated = of_binary(Op::Sub, exactly(0), of(in[0]));
      return negated ? Bounds{0, (*negated | of(in[0])).greatest} : Result();
    }
    case Op::Sum:
      return of_binary(Op::Mul, of(in[0]),
                       exactly(tape.type(in[0]).numel() / tape.type(node).numel()));
    case Op::Scan: {
      const auto [combiner, axis] = tape.attributes<graph::Scan>(node);
      return of_scan(combiner, of(in[0]), tape.sizes(node)[axis]);
    }
    default:
      if (!graph::is_elementwise(op) || in.size() != 2) return {};
      return of_binary(op, of(in[0]), of(in[1]));
  }
}

}  // namespace

Bounds Bounds::of(Dtype dtype) {
  if (dtype == kBool) return {0, 1};
  if (dtype == kUInt8) return {0, UINT8_MAX};
  const int64_t greatest = INT64_MAX >> (64 - 8 * graph::info(dtype).bytes);
  return {-greatest - 1, greatest};
}

Bounds bounds_of(const graph::Graph& tape, NodeId node,
                 const std::function<Bounds(NodeId)>& of_operand) {
  // A result that may not fit its dtype may have wrapped to anything.
  const Bounds any = Bounds::of(tape.node(node).dtype);
  const Result found = of_node(tape, node, of_operand);
  return found && any.contains(*found) ? *found : any;
}

}  // namespace tarry::lazy
