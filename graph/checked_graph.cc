#include "graph/checked_graph.h"

#include <algorithm>

#include "graph/fail.h"
#include "graph/op_attributes.h"

namespace tarry::graph {
namespace {

/// One op, whose operands are already in the graph.
class NewNode {
 public:
  NewNode(Graph& graph, Op op, std::span<const Type> results, std::span<const NodeId> operands)
      : graph_(graph), op_(op), results_(results), operands_(operands.begin(), operands.size()) {
    for (const Type& each : results) {
      check_sizes(name(), each.sizes);
      if (each.numel() == 0) fail("{}: the shape {} is empty", name(), each.sizes);
    }
    if (results_.empty() ||
        (results_.size() > 1 && op_ != Op::Attention && info(op_).kind != Kind::Routine))
      fail("{}: it cannot have {} results", name(), results_.size());
    check_operands();
  }

  template <typename Attributes>
  NodeId add(const Attributes& attributes) {
    check(attributes);
    const NodeId first = graph_.add(op_, result().dtype, result().sizes, operands_, attributes);
    for (const Type& more : results_.subspan(1)) graph_.add_result(more.dtype, more.sizes);
    return first;
  }

  NodeId add(const StridedAttributes& attributes) {
    const Dims sizes = op_ == Op::View ? result().sizes : types_[1].sizes;
    Layout layout{.sizes = sizes, .strides = attributes.strides, .offset = attributes.offset};
    // No rule bounds the stride of an axis of size one, so nothing may compute with it.
    for (size_t axis = 0; axis < std::min(sizes.size(), layout.strides.size()); ++axis) {
      if (sizes[axis] == 1) layout.strides[axis] = 0;
    }
    if (op_ == Op::View) {
      check_view(types_[0], layout);
      expect_type({.dtype = types_[0].dtype, .sizes = sizes});
    } else {
      check_update(types_[0], types_[1], layout);
      expect_type(types_[0]);
    }
    return graph_.add_strided(op_, result().dtype, result().sizes, operands_, layout);
  }

 private:
  std::string_view name() const { return info(op_).name; }
  const Type& result() const { return results_.front(); }

  void check_operands() {
    const size_t count = operands_.size();
    const size_t arity = info(op_).arity;
    const bool has_offset = info(op_).kind == Kind::Strided && count == arity + 1;
    if (count != arity && !has_offset && op_ != Op::Attention && op_ != Op::Scan)
      fail("{}: expected {} operands, got {}", name(), arity, count);
    for (const NodeId operand : operands_) {
      if (operand >= graph_.size()) fail("{}: operand {} is not an earlier node", name(), operand);
      if ((graph_.node(operand).op == Op::Offset) != (has_offset && types_.size() == arity))
        fail("{}: an offset belongs last among the operands of a view or an update", name());
      types_.push_back(graph_.type(operand));
    }
  }

  void check(NoAttributes) const {
    if (info(op_).kind == Kind::Source) return check_domain(name(), op_, result().dtype);
    check_elementwise(op_, types_, result());
    if (op_ == Op::Philox) expect_type({.dtype = kInt64, .sizes = result().sizes});
  }

  void check(ConstantAttributes constant) const {
    // A kernel holds the narrow dtypes in wider registers, and trusts them to be in range.
    const Dtype dtype = result().dtype;
    if (!is_float(dtype) && rounded(constant.value, dtype) != constant.value)
      fail("{}: {} is no value of {}", name(), constant.value, dtype);
  }

  void check(OffsetAttributes offset) const {
    expect_type({.dtype = kInt64});
    if (offset.multiple < 0) fail("{}: the multiple {} is negative", name(), offset.multiple);
  }

  void check(IndexedAttributes indexed) const {
    expect_type(op_ == Op::Gather
                    ? gather_type(name(), types_[0], types_[1], indexed.axis)
                    : scatter_type(name(), op_, types_[0], types_[1], types_[2], indexed.axis));
  }

  void check(Precision precision) const {
    expect_type(
        {.dtype = result().dtype, .sizes = matmul_type(name(), types_[0], types_[1]).sizes});
    check_precision(name(), types_[0].dtype, precision, result().dtype);
  }

  void check(const Convolution& form) const { form.check(name(), types_[0], types_[1], result()); }

  void check(const Attention& form) const {
    if (!std::ranges::equal(form.result_types(name(), types_), results_))
      fail("{}: the results do not fit the operands", name());
  }

  void check(const Routine& form) const {
    if (!std::ranges::equal(form.result_types(op_, types_), results_))
      fail("{}: the results do not fit the operands", name());
  }
  void check(Sort form) const { form.check(name(), types_[0], result()); }
  void check(Scan form) const { expect_type(form.result_type(name(), types_)); }

  void check(Collective form) const {
    form.op = op_;
    form.check(types_[0], result());
    if (graph_.node(operands_[1]).op != Op::Scalar || types_[1] != Type{.dtype = kInt64})
      fail("{}: the tag must be one run-time int64", name());
  }

  void check(ReductionAttributes axes) const {
    expect_type(reduce_type(name(), op_, types_[0], axes.first, axes.last));
  }

  void expect_type(const Type& expected) const {
    if (result() == expected) return;
    fail("{}: the result must be {}{}, got {}{}", name(), expected.dtype, expected.sizes,
         result().dtype, result().sizes);
  }

  Graph& graph_;
  Op op_;
  std::span<const Type> results_;
  Operands operands_;
  std::vector<Type> types_;
};

}  // namespace

Graph CheckedGraph::copy_of(const Graph& graph) {
  CheckedGraph copy;
  std::vector<Type> results;
  while (copy.size() < graph.size()) {
    const NodeId id = copy.size();
    results.clear();
    for (const NodeId result : graph.results(id)) results.push_back(graph.type(result));
    const Op op = graph.node(id).op;
    with_attributes_of(op, [&]<typename Attributes>(const Attributes&) {
      NewNode(copy.graph_, op, results, graph.operands(id)).add(graph.attributes<Attributes>(id));
    });
  }
  for (const Input& input : graph.inputs())
    copy.add_input(input.node, input.donor != 0, input.superseded != 0);
  for (const auto [node, previous] : graph.outputs())
    copy.add_output(node, previous != kNone ? std::optional(previous) : std::nullopt);
  return std::move(copy).finish();
}

NodeId CheckedGraph::add(Op op, std::span<const Type> results, Operands operands,
                         const NamedAttributes& attributes) {
  return with_attributes_of(op, [&]<typename Attributes>(const Attributes&) {
    return NewNode(graph_, op, results, operands)
        .add(from_named<Attributes>(info(op).name, attributes));
  });
}

void CheckedGraph::add_input(NodeId node, bool donor, bool superseded) {
  graph_.add_input(node, donor, superseded);
  is_replaced_.push_back(false);
}

void CheckedGraph::add_output(NodeId node, std::optional<uint32_t> previous) {
  if (node >= size() || graph_.node(node).op == Op::Offset)
    fail("graph: output {} is not a tensor of the graph", node);
  if (previous) {
    if (*previous >= is_replaced_.size() || is_replaced_[*previous] ||
        graph_.type(graph_.inputs()[*previous].node).bytes() != graph_.type(node).bytes())
      fail("graph: output {} cannot replace input {}", node, *previous);
    is_replaced_[*previous] = true;
  }
  graph_.add_output(node, previous.value_or(kNone));
}

}  // namespace tarry::graph
