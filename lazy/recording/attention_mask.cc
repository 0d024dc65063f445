// A mask is found to be causal as it is recorded. Its offsets are run-time scalars, whose values
// the tape knows and the compiler does not.

#include "lazy/recording/attention_mask.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <optional>
#include <vector>

namespace tarry::lazy {
namespace {

using graph::Layout;
using graph::NodeId;
using graph::Op;
using graph::Word;

constexpr size_t kQueryAxis = 2;
constexpr size_t kKeyAxis = 3;
/// A walk visits this many nodes at most.
constexpr int kMaxNodes = 128;
/// Positions stay below this, so that neither they nor their products overflow.
constexpr int64_t kMaxPosition = int64_t{1} << 31;
constexpr Word kMinusInfinity = std::bit_cast<Word>(-std::numeric_limits<double>::infinity());

/// A convex set of pairs of a query and a key, by its corners.
using Region = std::vector<std::array<int64_t, 2>>;

/// A node as the mask reads it, with what is known of it throughout a region.
struct Term {
  NodeId node = graph::kNone;
  Layout read;
  std::optional<Word> value;
  /// For an integer that is affine in the indices of the scores.
  std::optional<Layout> affine;
  /// Whether it differs from the tape's. If it then has operands, it is the node's op on those.
  bool is_rewritten = false;
  std::vector<Term> operands;
};

Layout constant_over(const Dims& sizes, int64_t value) {
  Layout layout{.sizes = sizes, .strides = sizes, .offset = value};
  std::ranges::fill(layout.strides, 0);
  return layout;
}

/// `a * x + b * y`, unless that is too large to be a position.
std::optional<Layout> combined(const Layout& x, int64_t a, const Layout& y, int64_t b) {
  const auto is_small = [](int64_t n) { return n > -kMaxPosition && n < kMaxPosition; };
  const auto is_position = [&](const Layout& layout) {
    return is_small(layout.offset) && std::ranges::all_of(layout.strides, is_small) &&
           std::ranges::all_of(layout.sizes, is_small) && is_small(layout.span().begin) &&
           is_small(layout.span().end);
  };
  if (!is_small(a) || !is_small(b) || !is_position(x) || !is_position(y)) return std::nullopt;
  Layout sum = constant_over(x.sizes, a * x.offset + b * y.offset);
  for (size_t axis = 0; axis < sum.rank(); ++axis)
    sum.strides[axis] = a * x.strides[axis] + b * y.strides[axis];
  return sum;
}

/// Evaluates a mask as far as it can, for all the scores of one region at once.
class Folder {
 public:
  Folder(const graph::Graph& tape, Region region) : tape_(tape), region_(std::move(region)) {}

  Term fold(NodeId id, const Layout& read) {
    const graph::Node& node = tape_.node(id);
    Term term{.node = id, .read = read};
    if (--nodes_left_ < 0) return term;
    if (node.op == Op::Constant || node.op == Op::Scalar) {
      term.value = tape_.attributes<graph::ConstantAttributes>(id).value;
      // As literals, these let the compiler see that two layers have one mask.
      term.is_rewritten = node.op == Op::Scalar && graph::is_float(node.dtype) &&
                          (term.value == 0 || term.value == kMinusInfinity);
      if (node.dtype == kInt64) term.affine = constant_over(read.sizes, *term.value);
    } else if (node.op == Op::Iota) {
      term.affine = read;
    } else if (node.op == Op::View && node.operand_count == 1) {
      if (const std::optional<Layout> inner = compose(tape_.layout(id), read))
        return fold(tape_.operands(id)[0], *inner);
    } else if (graph::is_elementwise(node.op)) {
      for (const NodeId operand : tape_.operands(id)) term.operands.push_back(fold(operand, read));
      term.is_rewritten = std::ranges::any_of(term.operands, &Term::is_rewritten);
      return apply(node, std::move(term));
    }
    return term;
  }

 private:
  static Term decided(const Term& term, Word value) {
    return {.node = term.node, .read = term.read, .value = value, .is_rewritten = true};
  }

  /// For a term that equals one of its operands.
  static Term passing(Term term, size_t operand) {
    Term kept = std::move(term.operands[operand]);
    if (!kept.is_rewritten) kept.operands.clear();
    kept.is_rewritten = true;
    return kept;
  }

  /// For an op that ignores `neutral`, and that `absorbing` decides alone.
  static Term absorb(Term term, Word neutral, Word absorbing) {
    for (const size_t side : {0, 1}) {
      if (term.operands[side].value == absorbing) return decided(term, absorbing);
    }
    for (const size_t side : {0, 1}) {
      if (term.operands[side].value == neutral) return passing(std::move(term), 1 - side);
    }
    return term;
  }

  Term apply(const graph::Node& node, Term term) const {
    const Term& a = term.operands.front();
    const Term& b = term.operands.back();
    const Dtype from = tape_.node(a.node).dtype;
    if (node.op == Op::Where) {
      if (!a.value) return term;
      const size_t chosen = *a.value != 0 ? 1 : 2;
      return passing(std::move(term), chosen);
    }
    if (node.op == Op::Convert) {
      // Every dtype has these values, and so does not round them.
      const bool keeps_infinity = graph::is_float(from) && graph::is_float(node.dtype);
      if (a.value == 0 || (a.value == kMinusInfinity && keeps_infinity)) term.value = a.value;
      if (a.value == 1 && !graph::is_float(from) && !graph::is_float(node.dtype)) term.value = 1;
      return term;
    }
    if (a.affine && b.affine) return on_positions(node.op, std::move(term));
    if (from == kBool) return on_truths(node.op, std::move(term));
    if (node.op == Op::Add && graph::is_float(from))
      return absorb(std::move(term), /*neutral=*/0, kMinusInfinity);
    if ((node.op == Op::Eq || node.op == Op::Ne) && a.value && b.value == 0) {
      const bool is_zero =
          graph::is_float(from) ? std::bit_cast<double>(*a.value) == 0 : *a.value == 0;
      return decided(term, is_zero == (node.op == Op::Eq));
    }
    return term;
  }

  static Term on_truths(Op op, Term term) {
    if (op == Op::And || op == Op::Minimum) return absorb(std::move(term), 1, 0);
    if (op == Op::Or || op == Op::Maximum) return absorb(std::move(term), 0, 1);
    const std::optional<Word> a = term.operands.front().value;
    const std::optional<Word> b = term.operands.back().value;
    if (!a || !b || (op != Op::Eq && op != Op::Ne && op != Op::Xor)) return term;
    return decided(term, (*a == *b) == (op == Op::Eq));
  }

  Term on_positions(Op op, Term term) const {
    const Term& a = term.operands.front();
    const Term& b = term.operands.back();
    if (op == Op::Add) term.affine = combined(*a.affine, 1, *b.affine, 1);
    if (op == Op::Sub) term.affine = combined(*a.affine, 1, *b.affine, -1);
    if (op == Op::Mul && a.value) term.affine = combined(*a.affine, 0, *b.affine, *a.value);
    if (op == Op::Mul && b.value) term.affine = combined(*a.affine, *b.value, *b.affine, 0);
    if (graph::info(op).kind != graph::Kind::Comparison) return term;

    const std::optional<Layout> difference = combined(*a.affine, 1, *b.affine, -1);
    if (!difference) return term;
    const auto [least, most] = range_of(*difference);
    const auto holds = [op](int64_t sign) {
      return op == Op::Lt ? sign < 0 : op == Op::Le ? sign <= 0 : (sign == 0) == (op == Op::Eq);
    };
    const bool first = holds(least);
    if (holds(most) != first || holds(std::clamp<int64_t>(0, least, most)) != first) return term;
    return decided(term, first);
  }

  /// Its least and greatest value in the region, over all samples and heads.
  std::array<int64_t, 2> range_of(Layout affine) const {
    std::vector<int64_t> corners;
    for (const auto& [query, key] : region_)
      corners.push_back(query * affine.strides[kQueryAxis] + key * affine.strides[kKeyAxis]);
    affine.sizes[kQueryAxis] = affine.sizes[kKeyAxis] = 1;
    const graph::Span others = affine.span();
    return {others.begin + std::ranges::min(corners), others.end - 1 + std::ranges::max(corners)};
  }

  const graph::Graph& tape_;
  Region region_;
  int nodes_left_ = kMaxNodes;
};

NodeId record(graph::Graph& tape, const Term& term) {
  const graph::Node node = tape.node(term.node);
  const Dims& sizes = term.read.sizes;
  // Any other number stays a run-time scalar, so that a new value makes no new graph.
  if (term.value == 0 || term.value == kMinusInfinity || (term.value && node.dtype == kBool))
    return tape.add(Op::Constant, node.dtype, sizes, {}, graph::ConstantAttributes{*term.value});
  if (!term.is_rewritten || term.operands.empty())
    return tape.add_strided(Op::View, node.dtype, sizes, {term.node}, term.read);
  std::vector<NodeId> operands;
  operands.reserve(term.operands.size());
  for (const Term& operand : term.operands) operands.push_back(record(tape, operand));
  return tape.add(node.op, node.dtype, sizes, operands);
}

}  // namespace

AttentionMask simplified(graph::Graph& tape, AttentionMask mask) {
  const graph::Type type = tape.type(mask.node);
  const auto fold_in = [&](Region region) {
    return Folder(tape, std::move(region)).fold(mask.node, Layout::dense(type.sizes));
  };
  const int64_t query = type.sizes[kQueryAxis] - 1;
  const int64_t key = type.sizes[kKeyAxis] - 1;
  if (!mask.causal && key > 0) {
    const int64_t last = std::min(query, key - 1);
    const Word hidden = type.dtype == kBool ? 0 : kMinusInfinity;
    mask.causal = fold_in({{0, 1}, {0, key}, {last, last + 1}, {last, key}}).value == hidden;
  }
  const int64_t diagonal = std::min(query, key);
  const Term rest = mask.causal
                        ? fold_in({{0, 0}, {query, 0}, {diagonal, diagonal}, {query, diagonal}})
                        : fold_in({{0, 0}, {query, 0}, {0, key}, {query, key}});
  if (rest.is_rewritten) mask.node = record(tape, rest);
  return mask;
}

}  // namespace tarry::lazy
