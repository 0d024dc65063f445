#include "lazy/recording/host_reads.h"

#include <algorithm>
#include <array>
#include <map>

#include "lazy/recording/host_evaluation.h"

namespace tarry::lazy {
namespace {

using graph::NodeId;
using graph::Op;
using graph::Word;

/// More elements or ops would take longer than a wait for the device.
constexpr int64_t kMaxWork = int64_t{1} << 20;
constexpr size_t kMaxNodes = 256;
/// A longer recording is cut all the same, since the question may be the only cut of its loop.
constexpr NodeId kLongestTape = 512;

/// The integer op that a node applies to pairs of elements, or folds them with.
std::optional<Op> arithmetic_of(const graph::Graph& tape, NodeId node) {
  Op op = tape.node(node).op;
  if (graph::info(op).kind == graph::Kind::Reduction) op = graph::combiner_of(op);
  constexpr std::array kOps = {Op::Add, Op::Sub, Op::Mul,     Op::And,
                               Op::Or,  Op::Xor, Op::Maximum, Op::Minimum};
  const bool is_known = std::ranges::count(kOps, op) > 0 && !graph::is_float(tape.node(node).dtype);
  return is_known ? std::optional(op) : std::nullopt;
}

/// An overflow wraps, as it does on the device.
Word apply(Op op, Word a, Word b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (op) {
    case Op::Add:
      return static_cast<Word>(x + y);
    case Op::Sub:
      return static_cast<Word>(x - y);
    case Op::Mul:
      return static_cast<Word>(x * y);
    case Op::And:
      return a & b;
    case Op::Or:
      return a | b;
    case Op::Xor:
      return a ^ b;
    default:
      return op == Op::Maximum ? std::max(a, b) : std::min(a, b);
  }
}

Elements computed(const graph::Graph& tape, NodeId node, Op op, std::span<const Elements> in) {
  const graph::Type type = tape.type(node);
  const std::vector<Word>& first = *in[0];
  std::vector<Word> result(type.numel());
  if (in.size() == 2) {
    std::ranges::transform(first, *in[1], result.begin(),
                           [op](Word a, Word b) { return apply(op, a, b); });
  } else {
    const int64_t last = tape.attributes<graph::ReductionAttributes>(node).last;
    const int64_t inner = graph::product(type.sizes, last, type.sizes.size());
    const int64_t length = std::ssize(first) / type.numel();
    for (int64_t i = 0; i < std::ssize(first); ++i) {
      Word& total = result[i / (length * inner) * inner + i % inner];
      total = i / inner % length == 0 ? first[i] : apply(op, total, first[i]);
    }
  }
  for (Word& word : result) word = graph::rounded(word, type.dtype);
  return std::make_shared<std::vector<Word>>(std::move(result));
}

}  // namespace

std::optional<bool> answer_on_host(Recording& recording, const Storage& storage) {
  const graph::Graph& tape = recording.tape();
  const NodeId answer = storage.node;
  // Other ranks wait for a collective, and only a cut raises the error of a check.
  if (tape.node(answer).dtype != kBool || tape.type(answer).numel() != 1 || storage.failure ||
      tape.size() > kLongestTape || recording.has_collectives() || recording.is_in_doubt())
    return std::nullopt;

  // An operand comes before its user, so the map is met from its end as it grows.
  std::map<NodeId, Elements> values = {{answer, nullptr}};
  int64_t work = 0;
  for (auto each = values.end(); each != values.begin();) {
    const NodeId node = (--each)->first;
    work += tape.type(node).numel();
    if (work > kMaxWork || values.size() > kMaxNodes) return std::nullopt;
    if (tape.node(node).op == Op::Input) {
      each->second = recording.known().elements(tape, node);
      if (!each->second) return std::nullopt;
    } else if (!host_can_evaluate(tape, node) && !arithmetic_of(tape, node)) {
      return std::nullopt;
    }
    for (const NodeId operand : tape.operands(node)) values.try_emplace(operand);
  }

  for (auto& [node, elements] : values) {
    if (elements) continue;
    std::vector<Elements> operands;
    for (const NodeId operand : tape.operands(node)) operands.push_back(values.at(operand));
    const std::optional<Op> op = arithmetic_of(tape, node);
    elements = op ? computed(tape, node, *op, operands) : evaluate_on_host(tape, node, operands);
  }
  return values.at(answer)->front() != 0;
}

}  // namespace tarry::lazy
