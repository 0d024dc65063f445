#include "graph/graph_proto.h"

#include <functional>

#include <gmock/gmock.h>

#include "graph/error.h"
#include "tests/kernels/captured_step.h"
#include "tests/kernels/cases.h"

namespace tarry::graph {
namespace {

TEST(StoredGraph, ComesBackEqual) {
  for (const test::KernelCase& each : test::kernel_cases()) {
    const Graph graph = test::CapturedStep::of(each.record).graph;
    proto::Graph stored;
    ASSERT_TRUE(stored.ParseFromString(to_proto(graph).SerializeAsString()));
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
  const NodeId view = graph.add_strided(Op::View, kFloat32, layout.sizes, operands(x), layout);
  graph.add_output(graph.add(Op::Exp, kFloat32, layout.sizes, operands(view)), kNone);
  return graph;
}

TEST(StoredGraph, HasItsDonorsInItsHash) {
  EXPECT_NE(transposed_exp(true).hash(), transposed_exp(false).hash());
}

TEST(StoredGraph, IsRefusedIfAnythingIsWrong) {
  const std::vector<std::pair<std::string, std::function<void(proto::Graph&)>>> faults = {
      {"version 2", [](proto::Graph& g) { g.set_format_version(2); }},
      {"frobnicate", [](proto::Graph& g) { g.mutable_nodes(2)->set_op("frobnicate"); }},
      {"float7", [](proto::Graph& g) { g.mutable_nodes(2)->set_dtype("float7"); }},
      {"operand", [](proto::Graph& g) { g.mutable_nodes(2)->set_operands(0, 2); }},
      {"shapes differ", [](proto::Graph& g) { g.mutable_nodes(2)->set_sizes(0, 4); }},
      {"reach outside", [](proto::Graph& g) { g.mutable_nodes(1)->set_attributes(0, 1); }},
      {"negative", [](proto::Graph& g) { g.mutable_nodes(0)->set_sizes(0, -2); }},
      {"output", [](proto::Graph& g) { g.mutable_outputs(0)->set_node(3); }},
      {"output", [](proto::Graph& g) { g.mutable_outputs(0)->set_previous(1); }},
  };
  for (const auto& [complaint, spoil] : faults) {
    proto::Graph stored = to_proto(transposed_exp(true));
    spoil(stored);
    EXPECT_THAT([&] { from_proto(stored); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(complaint)));
  }
}

}  // namespace
}  // namespace tarry::graph
