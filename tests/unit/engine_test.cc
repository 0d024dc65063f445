#include "engine/engine.h"

#include <array>

#include <gmock/gmock.h>

#include "engine/backends.h"

namespace tarry::engine {
namespace {

using graph::Op;

TEST(Engine, RunsAGraphOnBuffersAndScalarsWithNoRecording) {
  graph::Graph graph;
  const graph::NodeId x = graph.add(Op::Input, kFloat32, Dims(2));
  graph.add_input(x, /*donor=*/true);
  const graph::NodeId factor = graph.add(Op::Scalar, kFloat32, Dims(2));
  graph.add_output(graph.add(Op::Mul, kFloat32, Dims(2), {x, factor}), /*previous=*/0);

  const auto device = open_device(Device::cpu(), {});
  Engine engine(*device, "cpu", {});
  std::array values = {1.0F, 2.0F};
  std::vector buffers = {engine.with_stream(
      0, [&](runtime::Stream& stream) { return stream.upload(std::as_bytes(std::span(values))); })};
  const std::byte* address = buffers[0]->data();
  for (const double scalar : {3.0, 5.0}) {
    const auto word = std::bit_cast<graph::Word>(scalar);
    buffers = engine.run({.graph = graph, .inputs = buffers, .scalars = {&word, 1}});
  }

  device->stream().download(*buffers[0], 0, std::as_writable_bytes(std::span(values)));
  EXPECT_THAT(values, testing::ElementsAre(15, 30));
  EXPECT_EQ(buffers[0]->data(), address);
  EXPECT_EQ(engine.with_counts([](const Counts& counts) { return counts.compiles.count; }), 1);
}

TEST(Device, RefusesAStepOfNoKnownKindAndACallWithNoThunk) {
  const auto device = open_device(Device::cpu(), {});
  proto::Executable executable = lowering::Compiler(backend_for(device->target())).compile({}, {});
  proto::Executable::Step& step = *executable.add_steps();
  EXPECT_THAT([&] { device->load(executable); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("no known kind")));
  step.mutable_call()->set_name("unheard_of");
  EXPECT_THAT(
      [&] { device->load(executable); },
      testing::ThrowsMessage<Error>(testing::HasSubstr("no thunk for its call of unheard_of")));
}

}  // namespace
}  // namespace tarry::engine
