#pragma once

#include <cstdint>
#include <span>

#include "graph/graph.h"
#include "graph/graph.pb.h"
#include "graph/named_attributes.h"

namespace tarry::graph {

inline constexpr uint32_t kGraphFormatVersion = 6;

inline std::span<const int64_t> as_span(const google::protobuf::RepeatedField<int64_t>& field) {
  return {field.data(), static_cast<size_t>(field.size())};
}

using StoredAttributes = google::protobuf::RepeatedPtrField<proto::Attribute>;

void store(const NamedAttributes& attributes, StoredAttributes& stored);
NamedAttributes from_proto(const StoredAttributes& stored);
/// Throws for a name that is no dtype's.
Dtype stored_dtype(const std::string& name);

/// A large graph is much quicker to store in a message that lies in an arena.
void store(const Graph& graph, proto::Graph& stored);

/// It reads every version so far, and throws unless each node obeys its shape rule.
Graph from_proto(const proto::Graph& stored);

}  // namespace tarry::graph
