#include "lazy/recording/host_evaluation.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "graph/scan.h"

namespace tarry::lazy {
namespace {

using graph::NodeId;
using graph::Op;
using graph::Word;
using Words = std::vector<Word>;

template <typename Number>
Word compare(Op op, Number a, Number b) {
  if (op == Op::Eq || op == Op::Ne) return (a == b) == (op == Op::Eq);
  return op == Op::Lt ? a < b : a <= b;
}

Word converted(Word word, Dtype from, Dtype to) {
  return graph::rounded(convert(word, graph::info(from).category, graph::info(to).category), to);
}

Words mapped(const graph::Graph& tape, NodeId node, std::span<const Elements> in) {
  const Op op = tape.node(node).op;
  const Dtype from = tape.node(tape.operands(node)[0]).dtype;
  Words result(in[0]->size());
  for (size_t i = 0; i < result.size(); ++i) {
    const Word a = (*in[0])[i];
    if (op == Op::Convert) {
      result[i] = converted(a, from, tape.node(node).dtype);
      continue;
    }
    const Word b = (*in[1])[i];
    if (op == Op::Where) {
      result[i] = a != 0 ? b : (*in[2])[i];
    } else if (op == Op::Minimum || op == Op::Maximum) {
      result[i] = op == Op::Minimum ? std::min(a, b) : std::max(a, b);
    } else {
      result[i] = graph::is_float(from)
                      ? compare(op, std::bit_cast<double>(a), std::bit_cast<double>(b))
                      : compare(op, a, b);
    }
  }
  return result;
}

Words gathered(const graph::Graph& tape, NodeId node, const Words& source, const Words& index) {
  const int64_t axis = tape.attributes<graph::IndexedAttributes>(node).axis;
  const Dims sizes = tape.sizes(node);
  const int64_t length = tape.sizes(tape.operands(node)[0])[axis];
  const int64_t inner = graph::product(sizes, axis + 1, sizes.size());
  Words result(index.size());
  for (int64_t i = 0; i < std::ssize(index); ++i) {
    if (index[i] >= 0 && index[i] < length)
      result[i] = source[(i / (sizes[axis] * inner) * length + index[i]) * inner + i % inner];
  }
  return result;
}

Words running_sums(const graph::Graph& tape, NodeId node, Words terms) {
  const int64_t axis = tape.attributes<graph::Scan>(node).axis;
  const Dims sizes = tape.sizes(node);
  const int64_t inner = graph::product(sizes, axis + 1, sizes.size());
  for (int64_t i = 0; i < std::ssize(terms); ++i) {
    // An overflow wraps, as it does on the device.
    if (i / inner % sizes[axis] > 0) __builtin_add_overflow(terms[i], terms[i - inner], &terms[i]);
  }
  return terms;
}

/// Of a View or an Update, with its run-time offset added.
graph::Layout layout_of(const graph::Graph& tape, NodeId node, std::span<const Elements> in) {
  graph::Layout layout = tape.layout(node);
  if (in.size() > graph::info(tape.node(node).op).arity) layout.offset += in.back()->front();
  return layout;
}

Words evaluate(const graph::Graph& tape, NodeId node, std::span<const Elements> in) {
  const graph::Type type = tape.type(node);
  Words result;
  switch (tape.node(node).op) {
    case Op::Scalar:
    case Op::Offset:
    case Op::Constant:
      result.assign(type.numel(), graph::rounded(tape.packed_attributes(node).back(), type.dtype));
      return result;
    case Op::Iota:
      result.resize(type.numel());
      std::iota(result.begin(), result.end(), 0);
      return result;
    case Op::View:
      result.reserve(type.numel());
      graph::for_each_position(layout_of(tape, node, in),
                               [&](int64_t position) { result.push_back((*in[0])[position]); });
      return result;
    case Op::Update: {
      result = *in[0];
      auto next = in[1]->begin();
      graph::for_each_position(layout_of(tape, node, in),
                               [&](int64_t position) { result[position] = *next++; });
      return result;
    }
    case Op::Gather:
      return gathered(tape, node, *in[0], *in[1]);
    case Op::Scan:
      return running_sums(tape, node, *in[0]);
    default:
      return mapped(tape, node, in);
  }
}

}  // namespace

bool host_can_evaluate(const graph::Graph& tape, NodeId node) {
  const Op op = tape.node(node).op;
  if (op == Op::Minimum || op == Op::Maximum) return !graph::is_float(tape.node(node).dtype);
  switch (graph::info(op).kind) {
    case graph::Kind::Source:
      return op != Op::Input;
    case graph::Kind::Strided:
    case graph::Kind::Conversion:
    case graph::Kind::Comparison:
    case graph::Kind::Selection:
      return true;
    case graph::Kind::Scan:
      return tape.node(node).dtype == kInt64 && tape.operands(node).size() == 1 &&
             tape.attributes<graph::Scan>(node).combiner == graph::Scan::kSum;
    default:
      return op == Op::Gather;
  }
}

Elements evaluate_on_host(const graph::Graph& tape, NodeId node,
                          std::span<const Elements> operands) {
  const bool is_reshape = tape.node(node).op == Op::View &&
                          layout_of(tape, node, operands).is_reshape_of(std::ssize(*operands[0]));
  return is_reshape ? operands[0] : std::make_shared<Words>(evaluate(tape, node, operands));
}

}  // namespace tarry::lazy
