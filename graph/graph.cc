#include "graph/graph.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

namespace tarry::graph {

static_assert(std::has_unique_object_representations_v<Node>);
static_assert(std::has_unique_object_representations_v<Input>);
static_assert(std::has_unique_object_representations_v<Output>);

namespace {

Hash hash_of(const std::array<std::span<const std::byte>, 5>& parts) {
  std::array<Hash, 5> hashes;
  std::ranges::transform(parts, hashes.begin(), &Hash::of);
  return Hash::of(std::as_bytes(std::span(hashes)));
}

}  // namespace

NodeId Graph::add_result(Dtype dtype, std::span<const int64_t> sizes) {
  Node node = nodes_.back();
  node.dtype = dtype;
  node.rank = sizes.size();
  node.attribute_words = 0;
  ++node.result;
  node.first_word = words_.size();
  words_.append(sizes);
  *nodes_.extend(1) = node;
  return size() - 1;
}

NodeId Graph::add_strided(Op op, Dtype dtype, const Dims& sizes, Operands operands,
                          const Layout& layout, NodeId offset) {
  StridedAttributes attributes{.offset = layout.offset, .strides = layout.strides};
  // The stride of an axis of size one means nothing, so it must not tell two graphs apart.
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    if (layout.sizes[axis] == 1) attributes.strides[axis] = 0;
  }
  const NodeId id = add(op, dtype, sizes, operands, attributes);
  if (offset != kNone) {
    *operands_.extend(1) = offset;
    ++nodes_.back().operand_count;
  }
  return id;
}

void Graph::clear() {
  nodes_.clear();
  operands_.clear();
  words_.clear();
  inputs_.clear();
  outputs_.clear();
}

std::ranges::iota_view<NodeId, NodeId> Graph::results(NodeId id) const {
  NodeId end = id + 1;
  while (end < size() && node(end).result > 0) ++end;
  return {first_result(id), end};
}

Layout Graph::layout(NodeId id) const {
  const auto strided = attributes<StridedAttributes>(id);
  return {.sizes = sizes(node(id).op == Op::Update ? operands(id)[1] : id),
          .strides = strided.strides,
          .offset = strided.offset};
}

Convolution Graph::convolution(NodeId id) const {
  return attributes<Convolution>(id).with_sizes(sizes(operands(id)[0]), sizes(operands(id)[1]),
                                                sizes(id));
}

Collective Graph::collective(NodeId id) const {
  auto form = attributes<Collective>(id);
  form.op = node(id).op;
  return form;
}

std::array<std::span<const std::byte>, 5> Graph::parts() const {
  return {std::as_bytes(nodes_.view()), std::as_bytes(words_.view()),
          std::as_bytes(operands_.view()), std::as_bytes(std::span(inputs_)),
          std::as_bytes(std::span(outputs_))};
}

Hash Graph::hash() const { return hash_of(parts()); }

Hash Graph::structure_hash() const {
  std::vector<Word> kept;
  for (NodeId id = 0; id < size(); ++id) {
    const Kind kind = info(node(id).op).kind;
    if (kind != Kind::Source && kind != Kind::Strided)
      kept.insert(kept.end(), packed_attributes(id).begin(), packed_attributes(id).end());
  }
  auto pieces = parts();
  pieces[1] = std::as_bytes(std::span(kept));
  return hash_of(pieces);
}

bool operator==(const Graph& a, const Graph& b) {
  return std::ranges::equal(a.parts(), b.parts(), [](auto x, auto y) {
    return x.size() == y.size() && (x.empty() || std::memcmp(x.data(), y.data(), x.size()) == 0);
  });
}

}  // namespace tarry::graph
