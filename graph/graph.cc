#include "graph/graph.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "graph/fail.h"

namespace tarry::graph {

static_assert(std::has_unique_object_representations_v<Node>);
static_assert(std::has_unique_object_representations_v<Input>);
static_assert(std::has_unique_object_representations_v<Output>);

namespace {

Hash hash_of(const std::array<std::span<const std::byte>, 4>& parts) {
  std::array<Hash, 4> hashes;
  std::ranges::transform(parts, hashes.begin(), &Hash::of);
  return Hash::of(std::as_bytes(std::span(hashes)));
}

}  // namespace

NodeId Graph::add_strided(Op op, Dtype dtype, const Dims& sizes, const Operands& operands,
                          const Layout& layout) {
  const NodeId id = add(op, dtype, sizes, operands, {&layout.offset, 1});
  // The stride of an axis of size one means nothing, so it must not tell two graphs apart.
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    words_.push_back(layout.sizes[axis] == 1 ? 0 : layout.strides[axis]);
  }
  nodes_.back().attribute_count += layout.rank();
  return id;
}

NodeId Graph::add_indexed(Op op, const Type& type, const Operands& operands, int64_t axis,
                          std::string_view caller) {
  // The name is packed into words and padded with zeros.
  std::array<Word, 5> attributes{axis};
  if (caller.size() > sizeof(attributes) - sizeof(Word)) fail("{}: the name is too long", caller);
  std::memcpy(&attributes[1], caller.data(), caller.size());
  return add(op, type.dtype, type.sizes, operands, attributes);
}

Operands Graph::add_list(std::span<const NodeId> list) {
  Operands result = operands();
  if (list.size() > result.size()) {
    result.back() = add(Op::More, kBool, {}, add_list(list.subspan(result.size() - 1)));
    list = list.first(result.size() - 1);
  }
  std::ranges::copy(list, result.begin());
  return result;
}

std::vector<NodeId> Graph::listed(const Operands& operands) const {
  std::vector<NodeId> list(operands.begin(), std::ranges::find(operands, kNone));
  while (!list.empty() && node(list.back()).op == Op::More) {
    const Operands& more = node(list.back()).operands;
    list.pop_back();
    list.insert(list.end(), more.begin(), std::ranges::find(more, kNone));
  }
  return list;
}

void Graph::clear() {
  nodes_.clear();
  words_.clear();
  inputs_.clear();
  outputs_.clear();
}

Layout Graph::layout(NodeId id) const {
  const NodeId shaped = node(id).op == Op::Update ? node(id).operands[1] : id;
  return {
      .sizes = sizes(shaped), .strides = attributes(id).subspan(1), .offset = attributes(id)[0]};
}

std::string Graph::caller(NodeId id) const {
  const std::span<const Word> packed = attributes(id).subspan(1);
  const auto* text = reinterpret_cast<const char*>(packed.data());
  return {text, strnlen(text, packed.size_bytes())};
}

std::array<std::span<const std::byte>, 4> Graph::parts() const {
  return {std::as_bytes(std::span(nodes_)), std::as_bytes(std::span(words_)),
          std::as_bytes(std::span(inputs_)), std::as_bytes(std::span(outputs_))};
}

Hash Graph::hash() const { return hash_of(parts()); }

Hash Graph::outline() const {
  std::vector<Word> kept;
  for (NodeId id = 0; id < size(); ++id) {
    const Kind kind = info(node(id).op).kind;
    if (kind != Kind::Source && kind != Kind::Strided)
      kept.insert(kept.end(), attributes(id).begin(), attributes(id).end());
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
