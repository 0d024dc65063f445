#include "tests/oracle/interpreter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "graph/scan.h"
#include "graph/sort.h"
#include "tests/oracle/arithmetic.h"
#include "tests/oracle/layers.h"

namespace tarry::oracle {
namespace {

using graph::NodeId;
using graph::Op;
using graph::Word;

/// A shape seen as [before, length, after] around the axes `[first, last)`.
struct Around {
  Around(const Dims& sizes, int64_t first, int64_t last)
      : before(graph::product(sizes, 0, first)),
        length(graph::product(sizes, first, last)),
        after(graph::product(sizes, last, sizes.size())) {}

  /// The position of `position`'s element, moved to `index` in a shape of length `other_length`.
  int64_t moved(int64_t position, int64_t index, int64_t other_length) const {
    return (position / after / length * other_length + index) * after + position % after;
  }

  int64_t before;
  int64_t length;
  int64_t after;
};

/// What a scan's floats come to so far, as `value * 2 ** exponent`.
struct Running {
  long double value = 0;
  int exponent = 0;

  void add(graph::Scan::Combiner combiner, long double term) {
    if (combiner == graph::Scan::kSum) {
      value += term;
    } else if (combiner == graph::Scan::kProd) {
      int more = 0;
      value *= term;
      if (std::isfinite(value)) value = std::frexp(value, &more);
      exponent += more;
    } else if (std::isnan(value) || std::isnan(term)) {
      value = NAN;
    } else if (combiner == graph::Scan::kMin) {
      value = std::min(value, term);
    } else if (const long double most = std::max(value, term);
               combiner == graph::Scan::kMax || std::isinf(most)) {
      value = most;
    } else {
      value = most + std::log(std::exp(value - most) + std::exp(term - most));
    }
  }
  Word word() const {
    return std::bit_cast<Word>(static_cast<double>(std::ldexp(value, exponent)));
  }
};

class Evaluation {
 public:
  Evaluation(const graph::Graph& graph, NodeId id, std::span<const Value* const> operands)
      : graph_(graph), id_(id), operands_(operands) {}

  Value run() const {
    const Op op = graph_.node(id_).op;
    switch (op) {
      case Op::Constant:
        return Value(numel(), attributes<graph::ConstantAttributes>().value);
      case Op::Iota:
        return tabulate([](int64_t i) { return i; });
      case Op::View:
        return tabulate([&](int64_t i) { return operand(0).at(position(i, 1)); });
      case Op::Update:
        return update();
      case Op::Gather:
        return gather();
      case Op::Scatter:
      case Op::ScatterAdd:
        return scatter(op == Op::ScatterAdd);
      case Op::Convolve:
        return convolve(graph_.convolution(id_), operand(0), operand(1));
      case Op::Attention:
        return attention()[graph_.node(id_).result];
      case Op::Matmul:
        return matmul();
      case Op::Sort:
        return sort();
      case Op::Scan:
        return scan();
      case Op::Sum:
      case Op::Prod:
      case Op::Max:
      case Op::Min:
        return reduce(combiner_of(op));
      case Op::AllReduce:
      case Op::Broadcast:
      case Op::AllGather:
      case Op::ReduceScatter:
      case Op::AllToAll:
        return with_twin(oracle::combiner_of(graph_.collective(id_)));
      default:
        return map(op);
    }
  }

 private:
  NodeId operand_id(size_t i) const { return graph_.operands(id_)[i]; }
  const Value& operand(size_t i) const { return *operands_[i]; }
  template <typename Attributes>
  Attributes attributes() const {
    return graph_.attributes<Attributes>(id_);
  }
  int64_t numel() const { return graph_.type(id_).numel(); }
  Word combine(Op op, Word a, Word b) const {
    return compute(op, graph_.node(id_).dtype, graph_.node(id_).dtype, {a, b, 0});
  }

  template <typename Element>
  Value tabulate(Element element) const {
    Value value(numel());
    for (int64_t i = 0; i < numel(); ++i) value[i] = element(i);
    return value;
  }

  /// Where element `i` of a View or an Update lies. `offset` numbers its optional operand.
  int64_t position(int64_t i, size_t offset) const {
    const graph::Layout layout = graph_.layout(id_);
    int64_t position = layout.offset + (offset < operands_.size() ? operand(offset)[0] : 0);
    for (size_t axis = layout.rank(); axis-- > 0; i /= layout.sizes[axis]) {
      position += i % layout.sizes[axis] * layout.strides[axis];
    }
    return position;
  }

  Value update() const {
    Value value = operand(0);
    for (int64_t i = 0; i < std::ssize(operand(1)); ++i) value.at(position(i, 2)) = operand(1)[i];
    return value;
  }

  /// Calls `visit(i, position in operand 0)` for each element of the index that is in range.
  template <typename Visit>
  void for_each_index(Visit visit) const {
    const int64_t axis = attributes<graph::IndexedAttributes>().axis;
    const Around indices(graph_.sizes(operand_id(1)), axis, axis + 1);
    const int64_t bound = graph_.sizes(operand_id(0))[axis];
    for (int64_t i = 0; i < std::ssize(operand(1)); ++i) {
      const int64_t index = operand(1)[i];
      if (index >= 0 && index < bound) visit(i, indices.moved(i, index, bound));
    }
  }

  Value gather() const {
    Value value(numel());
    for_each_index([&](int64_t i, int64_t from) { value[i] = operand(0)[from]; });
    return value;
  }

  std::vector<Value> attention() const {
    std::vector<Value> operands;
    std::vector<graph::Type> types;
    for (const NodeId each : graph_.operands(id_)) {
      operands.push_back(operand(operands.size()));
      types.push_back(graph_.type(each));
    }
    return attend(attributes<graph::Attention>(), types, operands);
  }

  Value scatter(bool adds) const {
    Value value = operand(0);
    for_each_index([&](int64_t i, int64_t to) {
      value[to] = adds ? combine(Op::Add, value[to], operand(2)[i]) : operand(2)[i];
    });
    return value;
  }

  Value matmul() const {
    const Dims sizes = graph_.sizes(id_);
    const int64_t rows = sizes[sizes.size() - 2];
    const int64_t columns = sizes.back();
    const int64_t depth = graph_.sizes(operand_id(0)).back();
    return tabulate([&](int64_t i) {
      const int64_t row = i / columns;
      Word sum = 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum = combine(Op::Add, sum,
                      combine(Op::Mul, operand(0)[row * depth + k],
                              operand(1)[(row / rows * depth + k) * columns + i % columns]));
      }
      return sum;
    });
  }

  Value reduce(Op combiner) const {
    const auto [first, last] = attributes<graph::ReductionAttributes>();
    const Around result(graph_.sizes(id_), first, last);
    const int64_t length = Around(graph_.sizes(operand_id(0)), first, last).length;
    return tabulate([&](int64_t i) {
      Word total = operand(0)[result.moved(i, 0, length)];
      for (int64_t k = 1; k < length; ++k) {
        total = combine(combiner, total, operand(0)[result.moved(i, k, length)]);
      }
      return total;
    });
  }

  Value sort() const {
    const graph::Sort form = attributes<graph::Sort>();
    const Around keys(graph_.sizes(operand_id(0)), form.axis, form.axis + 1);
    const int64_t count = graph_.sizes(id_)[form.axis];
    const auto is_less = [&](Word a, Word b) {
      if (!graph::is_float(graph_.node(operand_id(0)).dtype)) return a < b;
      const auto x = std::bit_cast<double>(a);
      const auto y = std::bit_cast<double>(b);
      return x < y || (std::isnan(y) && !std::isnan(x));
    };
    Value value(numel());
    Value order(keys.length);
    for (int64_t line = 0; line < keys.before * keys.after; ++line) {
      const int64_t first = line / keys.after * keys.length * keys.after + line % keys.after;
      const auto key = [&](int64_t k) { return operand(0)[first + k * keys.after]; };
      std::iota(order.begin(), order.end(), 0);
      std::ranges::sort(order, [&](int64_t j, int64_t k) {
        if (is_less(key(j), key(k))) return !form.descending;
        return is_less(key(k), key(j)) ? form.descending : j < k;
      });
      for (int64_t k = 0; k < count; ++k) value[keys.moved(first, k, count)] = order[k];
    }
    return value;
  }

  Value scan() const {
    constexpr std::array kOnIntegers = {Op::Add, Op::Mul, Op::Maximum, Op::Minimum};
    const auto [combiner, axis] = attributes<graph::Scan>();
    const Around terms(graph_.sizes(id_), axis, axis + 1);
    Value value(numel());
    std::vector<Running> running(terms.after);
    for (int64_t i = 0; i < numel(); ++i) {
      const Word term = operand(0)[i];
      const bool starts =
          i / terms.after % terms.length == 0 || (operands_.size() > 1 && operand(1)[i] != 0);
      if (!graph::is_float(graph_.node(id_).dtype)) {
        value[i] = starts ? term : combine(kOnIntegers.at(combiner), value[i - terms.after], term);
        continue;
      }
      Running& line = running[i % terms.after];
      if (starts) {
        line = {.value = std::bit_cast<double>(term)};
      } else {
        line.add(combiner, std::bit_cast<double>(term));
      }
      value[i] = line.word();
    }
    return value;
  }

  Value with_twin(Op combiner) const {
    return tabulate([&](int64_t i) {
      const Word own = operand(0)[i % operand(0).size()];
      return combine(combiner, own, own);
    });
  }

  Value map(Op op) const {
    const size_t arity = graph::info(op).arity;
    return tabulate([&](int64_t i) {
      std::array<Word, 3> words{};
      for (size_t k = 0; k < arity; ++k) words[k] = operand(k)[i];
      return compute(op, graph_.node(operand_id(arity - 1)).dtype, graph_.node(id_).dtype, words);
    });
  }

  const graph::Graph& graph_;
  NodeId id_;
  std::span<const Value* const> operands_;
};

}  // namespace

Value evaluate(const graph::Graph& graph, NodeId id, std::span<const Value* const> sources) {
  return Evaluation(graph, id, sources).run();
}

std::vector<Value> interpret_nodes(const graph::Graph& graph, std::span<const Value> inputs,
                                   std::span<const Word> scalars, Floats floats) {
  std::vector<Value> values(graph.size());
  auto next_input = inputs.begin();
  auto next_scalar = scalars.begin();
  for (NodeId id = 0; id < graph.size(); ++id) {
    const graph::Node& node = graph.node(id);
    if (node.op == Op::Input) {
      values[id] = *next_input++;
    } else if (graph::is_run_time_argument(node.op)) {
      values[id].assign(graph.type(id).numel(), *next_scalar++);
    } else {
      std::vector<const Value*> sources;
      for (const NodeId source : graph.operands(id)) sources.push_back(&values[source]);
      values[id] = evaluate(graph, id, sources);
    }
    if (floats == Floats::AllDouble && graph::is_float(node.dtype)) continue;
    for (Word& word : values[id]) word = graph::rounded(word, node.dtype);
  }
  return values;
}

std::vector<Value> interpret(const graph::Graph& graph, std::span<const Value> inputs,
                             std::span<const Word> scalars) {
  const std::vector<Value> values = interpret_nodes(graph, inputs, scalars);
  std::vector<Value> outputs;
  for (const graph::Output& output : graph.outputs()) outputs.push_back(values[output.node]);
  return outputs;
}

}  // namespace tarry::oracle
