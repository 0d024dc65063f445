#include "graph/graph_proto.h"

#include <functional>

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include "tarry/error.h"
#include "tests/kernels/captured_step.h"
#include "tests/kernels/cases.h"
#include "tests/stored_graph.h"

namespace tarry::graph {
namespace {

TEST(StoredGraph, ComesBackEqual) {
  for (const test::KernelCase& each : test::kernel_cases()) {
    const Graph graph = test::CapturedStep::of(each.record).graph;
    proto::Graph stored;
    ASSERT_TRUE(stored.ParseFromString(test::to_proto(graph).SerializeAsString()));
    EXPECT_TRUE(from_proto(stored) == graph) << each.name;
    EXPECT_EQ(from_proto(stored).hash(), graph.hash()) << each.name;
  }
}

/// exp(x^T), for a 2 by 3 input.
Graph transposed_exp(bool donor) {
  Graph graph;
  const NodeId x = graph.add(Op::Input, kFloat32, Dims{2, 3});
  graph.add_input(x, donor);
  const Layout layout = Layout::dense({2, 3}).transposed(0, 1);
  const NodeId view = graph.add_strided(Op::View, kFloat32, layout.sizes, {x}, layout);
  graph.add_output(graph.add(Op::Exp, kFloat32, layout.sizes, {view}), kNone);
  return graph;
}

TEST(StoredGraph, HasItsDonorsInItsHash) {
  EXPECT_NE(transposed_exp(true).hash(), transposed_exp(false).hash());
}

TEST(StoredGraph, OfVersion3IsRead) {
  proto::Graph stored = test::to_proto(transposed_exp(true));
  stored.set_format_version(3);
  EXPECT_TRUE(from_proto(stored) == transposed_exp(true));
}

TEST(StoredGraph, IsRefusedIfAnythingIsWrong) {
  const std::vector<std::pair<std::string, std::function<void(proto::Graph&)>>> faults = {
      {"version 99", [](proto::Graph& g) { g.set_format_version(99); }},
      {"frobnicate", [](proto::Graph& g) { g.mutable_nodes(2)->set_op("frobnicate"); }},
      {"float7",
       [](proto::Graph& g) { g.mutable_nodes(2)->mutable_results(0)->set_dtype("float7"); }},
      {"operand", [](proto::Graph& g) { g.mutable_nodes(2)->set_operands(0, 2); }},
      {"shapes differ",
       [](proto::Graph& g) { g.mutable_nodes(2)->mutable_results(0)->set_sizes(0, 4); }},
      {"reach outside",
       [](proto::Graph& g) {
         store({{"offset", int64_t{1}}}, *g.mutable_nodes(1)->mutable_attribute());
       }},
      {"no attribute 'axis'",
       [](proto::Graph& g) {
         store({{"axis", int64_t{1}}}, *g.mutable_nodes(1)->mutable_attribute());
       }},
      {"'strides' has the wrong type",
       [](proto::Graph& g) { g.mutable_nodes(1)->mutable_attribute(0)->set_flag(true); }},
      {"cannot have 0 results", [](proto::Graph& g) { g.mutable_nodes(2)->clear_results(); }},
      {"cannot have 2 results",
       [](proto::Graph& g) { g.mutable_nodes(2)->add_results()->set_dtype("bool"); }},
      {"negative",
       [](proto::Graph& g) { g.mutable_nodes(0)->mutable_results(0)->set_sizes(0, -2); }},
      {"output", [](proto::Graph& g) { g.mutable_outputs(0)->set_node(3); }},
      {"output", [](proto::Graph& g) { g.mutable_outputs(0)->set_previous(1); }},
      {"output", [](proto::Graph& g) { g.mutable_outputs(0)->set_previous(kNone); }},
  };
  for (const auto& [complaint, spoil] : faults) {
    proto::Graph stored = test::to_proto(transposed_exp(true));
    spoil(stored);
    EXPECT_THAT([&] { from_proto(stored); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(complaint)));
  }
}

/// Its node 0 is an input of two int32, and its node 1 two int64.
Graph ending_with(const std::string& nodes) {
  proto::Graph stored;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(
      R"(format_version: 1
         nodes { op: "input" dtype: "int32" sizes: 2 }
         nodes { op: "iota" dtype: "int64" sizes: 2 } nodes )" +
          nodes,
      &stored));
  return from_proto(stored);
}

TEST(StoredGraph, IsRefusedIfANodeCouldNotBeLowered) {
  for (const auto& [complaint, node] : std::vector<std::pair<std::string, std::string>>{
           {"must be int64[]", R"({ op: "offset" dtype: "int8" attributes: 1 })"},
           {"must be int64[]", R"({ op: "offset" dtype: "int64" sizes: 2 attributes: 1 })"},
           {"negative", R"({ op: "offset" dtype: "int64" attributes: -4 })"},
           {"no value of bool", R"({ op: "constant" dtype: "bool" attributes: 2 })"},
           {"no value of uint8", R"({ op: "constant" dtype: "uint8" attributes: -1 })"},
           {"must be int64[2]",
            R"({ op: "philox" dtype: "int32" sizes: 2 operands: [0, 0, 0] })"}}) {
    EXPECT_THAT([&] { ending_with(node); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(complaint)));
  }
}

TEST(StoredGraph, OfVersionTwoLosesTheNameThatAGatherBlamed) {
  proto::Graph stored;
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(
      R"(format_version: 2
         nodes { op: "input" results { dtype: "int32" sizes: 2 } }
         nodes { op: "iota" results { dtype: "int64" sizes: 2 } }
         nodes { op: "gather" results { dtype: "int32" sizes: 2 } operands: [0, 1]
                 attribute { name: "caller" text: "embedding" } })",
      &stored));
  EXPECT_TRUE(
      from_proto(stored) ==
      ending_with(R"({ op: "gather" dtype: "int32" sizes: 2 operands: [0, 1] attributes: 0 })"));
}

TEST(StoredGraph, MayHaveAnyStrideOnAnAxisOfSizeOne) {
  const auto with_stride = [](int64_t stride) {
    return ending_with(R"({ op: "input" dtype: "int32" sizes: [1, 2] }
        nodes { op: "update" dtype: "int32" sizes: 2 operands: [0, 2] attributes: [1, )" +
                       std::to_string(stride) + ", -1] }");
  };
  EXPECT_TRUE(with_stride(INT64_MIN) == with_stride(0));
}

}  // namespace
}  // namespace tarry::graph
